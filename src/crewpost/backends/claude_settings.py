"""What crewpost takes from Claude Code's settings: folder trust, the provider and the proxy."""

import glob
import os
import sys
from collections.abc import Sequence
from itertools import pairwise

from crewpost.backends import vendor_settings
from crewpost.backends.base import Launch, Settings
from crewpost.backends.vendor_settings import read, read_or_empty, table
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import Confinement
from crewpost.sandbox.variables import PROXY_VARIABLES
from crewpost.system.folders import claude_folder

_MANAGED = (
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)
_PROVIDER_KEYS = (
    *("env", "model", "modelOverrides", "apiKeyHelper", "proxyAuthHelper"),
    *("awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"),
    *("forceLoginMethod", "forceLoginOrgUUID", "forceLoginGatewayUrl"),
)
_IN_OUR_SANDBOX = {"sandbox": {"enabled": False}, "env": PROXY_VARIABLES}
_IN_ITS_OWN_SANDBOX = {
    "sandbox": {
        "enabled": True,
        "failIfUnavailable": True,  # Otherwise commands would silently run unconfined.
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": False,  # The policy decides, as the member's mode may change.
    }
}


def trusts(folder: str) -> bool:
    projects = table(state(), "projects")
    accepted = {
        path: True for path in projects if table(projects, path).get("hasTrustDialogAccepted")
    }
    return bool(vendor_settings.recorded_trust(folder, accepted))


def additions(launch: Launch) -> Record:
    """What a member is given with `--settings`. Empty if it needs nothing."""
    if launch.confinement is Confinement.SANDBOX:
        return _additions_in_our_sandbox(launch.settings)
    in_command = _in_command(launch.settings.command or (), launch.folder)
    if launch.settings.isolated:
        added = _merged([*_kept_in_isolation(launch.settings.folder), in_command])
        files = []
    else:
        added = in_command
        files = [read_or_empty(path) for path in (_users_file(), *_project_files(launch.folder))]
    if launch.confinement is Confinement.VENDOR:
        added = _merged([added, _IN_ITS_OWN_SANDBOX])
    stated = table(_merged([state(), *files, added, *_managed()]), "env")
    # Variables in settings replace those of the process, and the exception for the team tools too.
    if stated.keys() & {"NO_PROXY", "no_proxy"}:
        variables = {**launch.environment, **{name: str(value) for name, value in stated.items()}}
        added = _merged([added, {"env": vendor_settings.proxy_exceptions(variables)}])
    return {} if added == in_command else added


def loaded(settings: Settings) -> Record:
    """The settings that a member in a worktree runs under, as the user has written them."""
    if settings.isolated:
        files = _kept_in_isolation(settings.folder)
    else:
        files = [read_or_empty(_users_file()), read_or_empty(_project_files(settings.folder)[0])]
    in_command = _in_command(settings.command or (), settings.folder)
    return _merged([{"env": table(state(), "env")}, *files, in_command, *_managed()])


def _additions_in_our_sandbox(settings: Settings) -> Record:
    """Nothing is read from the workspace, where a link could lead to any file of the user's."""
    files = _kept_in_isolation(settings.folder) if settings.isolated else []
    added = _merged([*files, _in_command(settings.command or (), settings.folder)])
    # The variables have reached the process already, without their secrets.
    return _merged([vendor_settings.without(added, "env"), _IN_OUR_SANDBOX])


def _kept_in_isolation(folder: str) -> list[Record]:
    paths = [_users_file(), *_project_files(folder)] if trusts(folder) else [_users_file()]
    files = [read(path) for path in paths]
    kept = [{key: file[key] for key in _PROVIDER_KEYS if key in file} for file in files]
    denied = [rule for file in files for rule in table(file, "permissions").get("deny") or ()]
    return [*kept, {"permissions": {"deny": denied}}]


def _in_command(command: Sequence[str], folder: str) -> Record:
    """The member's own `--settings`, which ours would replace."""
    values = [word for flag, word in pairwise(command) if flag == "--settings"]
    values += [word.partition("=")[2] for word in command if word.startswith("--settings=")]
    if not values:
        return {}
    if values[-1].lstrip().startswith("{"):
        return vendor_settings.parse(values[-1], "The value of --settings")
    return read(os.path.join(folder, values[-1]))


def _merged(layers: Sequence[Record]) -> Record:
    """Later layers win, as in Claude Code, where tables are merged and lists are joined."""
    merged: Record = {}
    for layer in layers:
        for key, value in layer.items():
            earlier = merged.get(key)
            if isinstance(value, dict) and isinstance(earlier, dict):
                merged[key] = _merged([earlier, value])
            elif isinstance(value, list) and isinstance(earlier, list):
                merged[key] = earlier + value
            else:
                merged[key] = value
    return merged


def state() -> Record:
    return read_or_empty(state_file())


def state_file() -> str:
    folder = os.environ.get("CLAUDE_CONFIG_DIR") or "~"
    return os.path.abspath(os.path.expanduser(f"{folder}/.claude.json"))


def _users_file() -> str:
    return f"{claude_folder()}/settings.json"


def _project_files(folder: str) -> list[str]:
    return [f"{folder}/.claude/settings.json", f"{folder}/.claude/settings.local.json"]


def _managed() -> list[Record]:
    parts = sorted(glob.glob(f"{_MANAGED}/managed-settings.d/*.json"))
    return [read_or_empty(path) for path in (f"{_MANAGED}/managed-settings.json", *parts)]
