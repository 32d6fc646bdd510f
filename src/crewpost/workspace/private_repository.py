"""The `.git` inside a workspace, which is the member's own to use or to ruin.

It borrows the objects of the user's repository and has no remote. So a member's stash, branches
and settings reach nobody else. crewpost makes it anew for each attempt, and runs none of its
settings.
"""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from crewpost.vcs.git import Git
from crewpost.workspace import folders

# The user's settings that decide who commits and how files are read and written.
_COPIED_SETTING = re.compile(
    r"user\.(name|email)|(filter|diff|merge)\..+\.\w+|submodule\..+\.url|lfs\.url"
    r"|core\.(autocrlf|eol|ignorecase|precomposeunicode|symlinks|excludesfile|attributesfile)"
)
# A repository of one attempt has no need of upkeep, and a member has no key to sign with.
_OWN_SETTINGS = (
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("commit.gpgsign", "false"),
    ("tag.gpgsign", "false"),
)
_COPIED_FILES = ("shallow", "info/exclude", "info/attributes")
_HEAD_LOG_ENTRY = re.compile(r"^(\w+) (\w+) [^\t\n]*\t?(\w*)", re.MULTILINE)


class RepositoryTemplate:
    """An empty private repository with the user's settings and tags, to be copied."""

    def __init__(self, source: Git, folder: Path) -> None:
        """`source` is the user's repository, and `folder` is where the template is kept."""
        self._folder = folder
        questions = "--absolute-git-dir", "--git-common-dir", "--show-object-format"
        answers = source("rev-parse", "--path-format=absolute", *questions).split("\n")
        git_folder, common_folder, object_format = Path(answers[0]), Path(answers[1]), answers[2]
        self.borrowed_objects = common_folder / "objects"

        folders.remove(folder)
        folder.mkdir(parents=True)
        options = "--quiet", "--template=", f"--object-format={object_format}"
        # `install` writes refs as files, whatever the user's default is.
        Git(str(folder), {"GIT_DEFAULT_REF_FORMAT": "files"})("init", *options, ".")
        template = folder / ".git"
        (template / "objects/info/alternates").write_text(f"{common_folder / 'objects'}\n")
        with open(template / "config", "a", errors="surrogateescape") as config:
            config.writelines(_config_section(*setting) for setting in _settings_for(source))
        for name in _COPIED_FILES:
            if (common_folder / name).exists():
                (template / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(common_folder / name, template / name)
        if (git_folder / "git-crypt").is_dir():
            shutil.copytree(git_folder / "git-crypt", template / "git-crypt")
        # Build tools work out a project's version from its tags.
        tags = source.require(
            source.run("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
        )
        (template / "packed-refs").write_bytes(tags.output)

    def install(self, root: Path, head: str, branches: Mapping[str, str]) -> Path:
        """Replaces the repository in `root` by one with a detached HEAD. Returns its index."""
        target = root / ".git"
        folders.remove(target)
        shutil.copytree(self._folder / ".git", target)
        (target / "HEAD").write_text(f"{head}\n")
        for name, commit in branches.items():
            ref = target / "refs/heads" / name
            ref.parent.mkdir(parents=True, exist_ok=True)
            ref.write_text(f"{commit}\n")
        return target / "index"


def write_global_settings(file: Path) -> None:
    """Makes a stand-in for the user's global settings, which includes them and takes all writes."""
    settings_home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    included = [f"{settings_home}/git/config", "~/.gitconfig"]
    if "GIT_CONFIG_GLOBAL" in os.environ:
        included = [os.path.abspath(os.environ["GIT_CONFIG_GLOBAL"] or os.devnull)]
    file.parent.mkdir(exist_ok=True)
    folders.remove(file)
    text = "".join(_config_section("include.path", path) for path in included)
    file.write_bytes(os.fsencode(text))


def head_of(root: Path) -> str | None:
    """The HEAD of the repository whose top is this folder, if that can be read."""
    git_folder = git_folder_of(root)
    if git_folder is None:
        return None
    git = Git(str(root), {"GIT_DIR": str(git_folder)})
    return git.maybe("rev-parse", "--verify", "--quiet", "HEAD")


def git_folder_of(root: Path) -> Path | None:
    if not os.path.lexists(root / ".git"):
        return None
    found = Git("/").maybe("rev-parse", "--resolve-git-dir", str(root / ".git"))
    return Path(found) if found else None


def fork_point(users: Git, root: Path, base: str) -> str | None:
    """The latest commit that the member's HEAD has in common with the base."""
    head_file = root / ".git/HEAD"
    if head_file.is_file() and head_file.read_bytes() == f"{base}\n".encode():
        return base
    head = head_of(root)
    if head is None:
        return None
    objects = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": str(root / ".git/objects")}
    return Git(users.folder, objects).maybe("merge-base", base, head)


def has_only_committed(root: Path) -> bool:
    """Whether the member has moved its HEAD, and has done so by nothing but commits and amends."""
    entries = _HEAD_LOG_ENTRY.findall(folders.text_of(root / ".git/logs/HEAD"))
    return {command for old, new, command in entries if old != new} == {"commit"}


def _settings_for(source: Git) -> list[tuple[str, str]]:
    settings = []
    if "GIT_COMMITTER_NAME" in source.variables:
        settings.append(("user.name", source.variables["GIT_COMMITTER_NAME"]))
        settings.append(("user.email", source.variables["GIT_COMMITTER_EMAIL"]))
    for entry in source.fields("config", "--list", "-z"):
        key, has_value, value = entry.partition("\n")
        if _COPIED_SETTING.fullmatch(key):
            settings.append((key, value if has_value else "true"))
    return [*settings, *_OWN_SETTINGS]


def _config_section(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if subsection else section
    return f"[{header}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
