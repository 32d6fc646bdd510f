"""Keeps secrets out of reports and diffs, which are made to be passed on."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from crewpost.report.commits import FileStat
from crewpost.vcs.repository import Repository
from crewpost.workspace.project import included_files
from crewpost.workspace.secrets import Secrets

_MARK = "[secret]"
_LONGEST_SECRET = 8_192
# The run that an agent's words come from may have had variables that this command lacks.
# Each pattern begins with fixed letters, which are found much faster than a choice of patterns.
_WELL_KNOWN = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"gh[pousr]_[A-Za-z0-9]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"sk-(?<!\wsk-)[\w-]{30,}",
        r"AIza[\w-]{35}",
        r"A[KS]IA[A-Z0-9]{16}\b",
        r"xox[abps]-[\w-]{20,}",
        r"npm_[A-Za-z0-9]{36}",
        r"pypi-AgE[\w-]{50,}",
        r"-----BEGIN[A-Z ]{1,20}PRIVATE KEY-----.*?(?:-----END[A-Z ]{1,40}-----|\Z)",
    )
]
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}:)[^\s@/]{1,500}@")


class Redactor:
    """Knows the secrets in this process's variables, and in the project's ignored settings."""

    def __init__(self, repository: Repository | None, folder: str, more: Iterable[str] = ()):
        """`folder` is the team's. `more` are further secrets, such as a forge's token."""
        files = [str(path) for path in Path(folder).glob(".env*") if not _is_a_sample(path)]
        if repository:
            files += [str(repository.root / name) for name in included_files(repository)]
        readable = [file for file in files if os.access(file, os.R_OK)]
        values = {*Secrets(os.environ, [Path(folder)], readable).sources, *more}
        self._values = sorted(values, key=len, reverse=True)

    def text(self, text: str) -> str:
        """The text without the known secrets, and without what has the form of a common one."""
        for value in self._values:
            text = text.replace(value, _MARK)
        for pattern in _WELL_KNOWN:
            text = pattern.sub(_MARK, text)
        return _URL_PASSWORD.sub(rf"\1{_MARK}@", text)

    def end_of(self, output: str, length: int) -> str:
        """The last whole lines of a long output, or the end of its last line."""
        # Cutting first could leave half of a secret, which would no longer be recognised.
        text = self.text(output[-length - _LONGEST_SECRET :]).strip("\n").rstrip()
        if len(text) <= length:
            return text
        return text[-length:].partition("\n")[2] or text[-length:]

    def files(self, files: Iterable[FileStat]) -> list[FileStat]:
        return [FileStat(self.text(file.path), file.added, file.removed) for file in files]

    def patch(self, patch: bytes) -> bytes:
        """Only known secrets are taken out, since a test's made-up key is part of the work."""
        for value in self._values:
            patch = patch.replace(os.fsencode(value), _MARK.encode())
        return patch


def _is_a_sample(path: Path) -> bool:
    return path.suffix in (".example", ".sample", ".template")
