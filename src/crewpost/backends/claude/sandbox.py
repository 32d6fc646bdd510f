"""Claude Code in crewpost's sandbox, and in its own."""

import os
import shutil
import sys

from crewpost.backends import claude_settings, vendor_settings
from crewpost.backends.base import Settings
from crewpost.backends.vendor_settings import read_or_empty, table
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox import bubblewrap
from crewpost.sandbox.needs import AgentNeeds

_PROVIDERS = ("https://api.anthropic.com", "https://platform.claude.com")
_LOGIN_VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"),
    *("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("CLAUDE_CODE_MAX_*_TOKENS", "MAX_*_TOKENS"),  # These are limits, and no secrets.
)
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_CLOUD_VARIABLES = ("ANTHROPIC_*", "AWS_*", "AZURE_*", "CLAUDE_CODE_SKIP_*_AUTH", "GOOGLE_*")
_INSTRUCTIONS = (
    *("CLAUDE.md", "agents", "commands", "hooks", "output-styles", "plugins", "rules", "skills"),
)
_VARIABLES = {
    "CLAUDE_CODE_SANDBOXED": "1",  # Else each `attach` would ask whether to trust the workspace.
    "DISABLE_AUTOUPDATER": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
}
_STATISTICS = ("*datadoghq.com", "*.sentry.io", "statsig.anthropic.com", "downloads.claude.ai")
_ABOUT_OTHER_PROJECTS = ("projects", "githubRepoPaths")


def needs(settings: Settings) -> AgentNeeds:
    folder = os.path.abspath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))
    loaded = claude_settings.loaded(settings)
    stated = {name: str(value) for name, value in table(loaded, "env").items()}
    variables = {**os.environ, **stated}
    # The settings' variables are given to the process instead, so that their secrets are dropped.
    state = vendor_settings.without(claude_settings.state(), "env", *_ABOUT_OTHER_PROJECTS)
    users = vendor_settings.without(read_or_empty(f"{folder}/settings.json"), "env")
    instructions = [f"{folder}/{name}" for name in _INSTRUCTIONS]
    if settings.isolated:
        state, users, instructions = vendor_settings.without(state, "mcpServers"), {}, []
    login_variables = list(_LOGIN_VARIABLES)
    if _uses_a_cloud(variables):
        login_variables += _CLOUD_VARIABLES
    login_file, providers = f"{folder}/.credentials.json", [variables.get("ANTHROPIC_BASE_URL", "")]
    has_account = os.path.exists(login_file) or "CLAUDE_CODE_OAUTH_TOKEN" in variables
    if has_account or not any(providers):
        providers += _PROVIDERS
    return AgentNeeds(
        folders=[folder],
        copies={
            claude_settings.state_file(): jsontext.encode(state),
            f"{folder}/settings.json": jsontext.encode(users),
        },
        read_only=instructions,
        logins=[login_file],
        login_variables=login_variables,
        variables=stated | _VARIABLES,
        providers=providers,
        servers=vendor_settings.server_urls(table(state, "mcpServers")),
        # Claude Code calls its vendor even if the model is elsewhere.
        ignored_hosts=(*_STATISTICS, "api.anthropic.com"),
        obstacle=_obstacle(loaded, variables),
    )


def has_own_sandbox(settings: Settings) -> bool:
    # Such commands would run outside the sandbox, and crewpost could not tell which they are.
    if table(claude_settings.loaded(settings), "sandbox").get("excludedCommands"):
        return False
    if sys.platform == "darwin":
        return True
    return isinstance(bubblewrap.find(), bubblewrap.Bubblewrap) and bool(shutil.which("socat"))


def _obstacle(loaded: Record, variables: dict[str, str]) -> str | None:
    if loaded.get("apiKeyHelper"):
        return "Claude Code gets its key from apiKeyHelper"
    if _uses_a_cloud(variables):
        return "Claude Code logs in with your cloud account"
    return None


def _uses_a_cloud(variables: dict[str, str]) -> bool:
    return any(variables.get(name, "").lower() not in ("", "0", "false") for name in _CLOUDS)
