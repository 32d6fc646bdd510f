"""The user's secrets that a member can see, and that must reach no commit."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from crewpost.workspace import folders

_SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|APIKEY|(^|_)(TOKEN|KEY|PASS|PAT|AUTH|DSN)S?($|_)",
    re.IGNORECASE,
)
_ASSIGNMENT = re.compile(
    r"""^\s*(?:export\s+)?["']?(?:\S*:)?([\w.-]+)["']?\s*[=:]\s*["']?([^\s"']+)""", re.MULTILINE
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s@/]+)@")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(.*?)-----END", re.DOTALL)
# A shorter value, or a plain word such as "password", turns up in honest code by chance.
_SHORTEST = 8
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,14}|[A-Z]{1,15}")
_LARGEST_FILE = 256 * 1024


def looks_secret(name: str) -> bool:
    """Whether a variable of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name)))


class Secrets:
    """Secret values, each with a description of where it comes from that does not reveal it."""

    def __init__(
        self, variables: Mapping[str, str], roots: Iterable[Path], files: Collection[str]
    ) -> None:
        """Each of the `files` is looked for in each of the `roots`."""
        self.sources: dict[str, str] = {}
        for name, value in variables.items():
            self._add(_values_in(name, value), f"the value of the variable {name}")
        for root, name in product(roots, files):
            # A file that cannot be read was no source of secrets for the member either.
            with suppress(OSError):
                if (root / name).stat().st_size <= _LARGEST_FILE:
                    text = folders.text_of(root / name)
                    self._add(_values_in_file(text), f"a secret from {name}")

    def redact(self, text: str) -> str:
        for value in sorted(self.sources, key=len, reverse=True):
            text = text.replace(value, "[secret]")
        return text

    def _add(self, values: Iterable[str], source: str) -> None:
        for value in values:
            is_telling = len(value) >= _SHORTEST and not _PLAIN_WORD.fullmatch(value)
            # Variables such as SSH_AUTH_SOCK and GOOGLE_APPLICATION_CREDENTIALS hold only a path.
            is_path = os.path.isabs(value) and os.path.exists(value)
            if is_telling and not is_path:
                self.sources.setdefault(value, source)


def without_own_secrets(text: str) -> str:
    """The text without the secrets in this process's variables, which a later reader may lack."""
    return Secrets(os.environ, (), ()).redact(text)


def _values_in(name: str, value: str) -> Iterator[str]:
    yield from _URL_PASSWORD.findall(value)
    if _PRIVATE_KEY.search(value):
        yield from _key_lines(value)
    elif looks_secret(name):
        yield from map(str.strip, value.splitlines())


def _values_in_file(text: str) -> Iterator[str]:
    yield from _key_lines(text)
    for name, value in _ASSIGNMENT.findall(text):
        yield from _values_in(name, value)


def _key_lines(text: str) -> Iterator[str]:
    for body in _PRIVATE_KEY.findall(text):
        # The first line of a key is much the same in all keys of its kind.
        yield from body.replace("\\n", "\n").split()[1:]
