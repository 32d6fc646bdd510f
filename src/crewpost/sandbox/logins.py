"""Keeps a member's copy of a login in step with the user's own file.

A provider may replace the token each time it is refreshed. Whoever still has the old one is then
logged out, so a new token must reach the user and every other member at once.
"""

import fcntl
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crewpost.model import jsontext
from crewpost.workspace import folders

_MOST_BYTES = 1024 * 1024


class Login:
    """One login file of the user's, and one member's copy of it."""

    def __init__(self, users_file: Path, members_file: Path, record: Path) -> None:
        """`record` is out of the member's reach, and lets the next run finish after a kill."""
        self._users_file = Path(os.path.realpath(users_file))
        self._members_file = members_file
        self._record = record

    def synchronize(self) -> None:
        if _read(self._users_file) == _read(self._members_file):
            return
        with _locked(self._users_file.parent):
            users, members = _read(self._users_file), _read(self._members_file)
            if users is None:
                folders.remove(self._members_file)
            elif members is not None and _digest(users) == _read(self._record):
                # Only the member has changed the login.
                if _is_renewal(users, members):
                    _replace(self._users_file, members)
                    _replace(self._record, _digest(members))
            else:
                _replace(self._members_file, users)
                _replace(self._record, _digest(users))

    def close(self) -> None:
        """No copy of a login stays behind."""
        self.synchronize()
        folders.remove(self._members_file)


def _is_renewal(old: bytes, new: bytes) -> bool:
    """A member that was logged out, or that has ruined its copy, must not log the user out."""
    try:
        before = jsontext.decode(old)
    except ValueError:
        return len(new) >= len(old) / 2
    try:
        return _has_all_values(before, jsontext.decode(new))
    except ValueError:
        return False


def _has_all_values(before: object, after: object) -> bool:
    if not isinstance(before, dict):
        return bool(after) or not before
    if not isinstance(after, dict):
        return False
    # An agent may drop a field of lesser weight, but never its tokens.
    vital = (key for key in before if isinstance(before[key], dict) or _names_a_token(key))
    return bool(after) and all(_has_all_values(before[key], after.get(key)) for key in vital)


def _names_a_token(key: str) -> bool:
    return any(word in key.lower() for word in ("access", "refresh", "key"))


def _read(path: Path) -> bytes | None:
    """None unless it is a plain file, since a member may have put a link or a pipe there."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        is_plain = stat.S_ISREG(os.fstat(descriptor).st_mode)
        return os.read(descriptor, _MOST_BYTES) if is_plain else None
    finally:
        os.close(descriptor)


def _replace(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".crewpost-", delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    try:
        os.replace(draft.name, path)
    except OSError:
        os.unlink(draft.name)
        raise


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on the folder, so that all runs share it and no file is added there."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
