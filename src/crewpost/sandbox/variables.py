"""The variables of a sandbox: none of the user's secrets, and the way to the proxy."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from crewpost.workspace.secrets import looks_secret

PROXY_PORT = 32700
"""Above the ports that members are handed, and below those that the system hands out."""
TEMPORARY_FOLDER = "/tmp/crewpost-scratch"

_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
_OWN_LOOPBACK = "localhost,127.0.0.1,::1"
PROXY_VARIABLES = {
    **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], _PROXY),
    **dict.fromkeys(["NO_PROXY", "no_proxy"], _OWN_LOOPBACK),
    "NODE_USE_ENV_PROXY": "1",
    # A package index on loopback is the user's, so pip and npm ask the proxy for that too.
    "PIP_PROXY": _PROXY,
    "npm_config_noproxy": "crewpost.invalid",
    # Otherwise even `npm test` would ask for the registry.
    "npm_config_update_notifier": "false",
}

_ANY_PROXY = re.compile(r"(\w+_)?(https?_|all_|no_?)proxy|(pip|npm_config)_proxy", re.IGNORECASE)
_TEMPORARY_FOLDERS = ("TMP", "TEMP", "CLAUDE_CODE_TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR")
_OTHER_SECRET_NAME = re.compile(
    r"(_PWD|TOKEN|PRIVATEKEY|SSHPASS)$|WEBHOOK|COOKIE|^(BW|OP)_SESSION|^OTEL_\w+_HEADERS$"
    # git's settings in variables come in numbered pairs, which often hold an Authorization header.
    r"|^GIT_CONFIG_(COUNT|VALUE|PARAM)"
)
_SECRET_VALUE = re.compile(
    r"://[^\s/@]*:[^\s/@]+@|://[\w-]{20,}@|PRIVATE KEY-----"
    r"|(?i:password=|accountkey=|\bbearer\s+\S{16})|\beyJ[\w-]{8,}\.eyJ"
    r"|\b(sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AKIA|AIza|npm_|pypi-)[\w-]{16,}(?![\w/-])"
)


def holds_secret(text: str) -> bool:
    """Whether the text has a password in a URL, or a token of a well-known form."""
    return _SECRET_VALUE.search(text) is not None


def without_secrets(variables: Mapping[str, str], kept: Sequence[str]) -> dict[str, str]:
    """`kept` has the names, or patterns of names, that stay although they look like secrets."""
    return {
        name: value
        for name, value in variables.items()
        if not _is_secret(name, value) or any(fnmatchcase(name, pattern) for pattern in kept)
    }


def with_own_temporary_folder(variables: Mapping[str, str]) -> dict[str, str]:
    moved = {name: TEMPORARY_FOLDER for name in _TEMPORARY_FOLDERS if name in variables}
    return {**variables, **moved, "TMPDIR": TEMPORARY_FOLDER}


def of_the_users_proxy(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if _ANY_PROXY.fullmatch(name)}


def with_our_proxy(variables: Mapping[str, str]) -> dict[str, str]:
    others = {name: value for name, value in variables.items() if not _ANY_PROXY.fullmatch(name)}
    return others | PROXY_VARIABLES


def _is_secret(name: str, value: str) -> bool:
    if looks_secret(name) or _OTHER_SECRET_NAME.search(name):
        return True
    return not name.endswith("PATH") and not value.startswith("/") and holds_secret(value)
