"""What a team file says about the sandbox."""

import os
import re
from typing import NamedTuple

from crewpost.config.schema import FileTable, MemberTable
from crewpost.errors import BadInput


class SandboxSettings(NamedTuple):
    """The keys `sandbox`, `env` and `mounts`, of a team or of one member."""

    stated: bool | None = None
    env: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    """These are absolute paths."""

    @classmethod
    def read(cls, table: FileTable | MemberTable, folder: str) -> "SandboxSettings":
        for name in table.env:
            if not re.fullmatch(r"[\w*]+", name):
                raise BadInput(
                    f"The entry of `env` that begins {name.partition('=')[0]!r} is not a name.",
                    'List only names, as in env = ["NPM_TOKEN"], and set the values in your shell.',
                )
        if any("\0" in path for path in table.mounts):
            raise BadInput("`mounts` holds a NUL character.", "Remove the character.")
        paths = (os.path.join(folder, os.path.expanduser(path)) for path in table.mounts)
        return cls(table.sandbox, tuple(table.env), tuple(map(os.path.normpath, paths)))

    def extended_by(self, own: "SandboxSettings") -> "SandboxSettings":
        stated = self.stated if own.stated is None else own.stated
        return SandboxSettings(stated, self.env + own.env, self.mounts + own.mounts)
