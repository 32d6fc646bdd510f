"""What Copilot takes into the sandbox: its settings, and GitHub or the user's own provider."""

import os

from crewpost.backends import vendor_settings
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext
from crewpost.sandbox.needs import AgentNeeds

_INSTRUCTIONS = ("agents", "copilot-instructions.md", "hooks", "instructions", "skills")
_TOKEN_VARIABLE = "COPILOT_GITHUB_TOKEN"
_PLANS = ("api", "api.individual", "api.business", "api.enterprise")
_GITHUB = ("https://api.github.com", *(f"https://{plan}.githubcopilot.com" for plan in _PLANS))


def home() -> str:
    return os.path.abspath(os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot"))


def in_sandbox() -> AgentNeeds:
    folder = home()
    own_provider = os.environ.get("COPILOT_PROVIDER_BASE_URL")
    # Copilot's own login and GH_TOKEN may also push to the user's repositories.
    if not (own_provider or os.environ.get(_TOKEN_VARIABLE)):
        return AgentNeeds(obstacle=f"Copilot has no token of its own in {_TOKEN_VARIABLE}")
    if own_provider and os.environ.get("COPILOT_PROVIDER_API_KEY_COMMAND"):
        return AgentNeeds(obstacle="Copilot gets its key from a command")

    settings = vendor_settings.read_or_empty(f"{folder}/settings.json")
    servers = vendor_settings.read_or_empty(f"{folder}/mcp-config.json")
    return AgentNeeds(
        folders=[folder, _unpacking_folder()],
        copies={
            f"{folder}/settings.json": jsontext.encode(settings),
            f"{folder}/mcp-config.json": jsontext.encode({"mcpServers": {}} | servers),
        },
        read_only=[f"{folder}/{name}" for name in _INSTRUCTIONS],
        login_variables=["COPILOT_PROVIDER_*"] if own_provider else [_TOKEN_VARIABLE],
        providers=[own_provider] if own_provider else _GITHUB,
        servers=vendor_settings.server_urls(table(servers, "mcpServers")),
        ignored_hosts=("telemetry.*githubcopilot.com", "*.applicationinsights.azure.com"),
    )


def _unpacking_folder() -> str:
    """Copilot unpacks itself there on its first start."""
    stated = os.environ.get("COPILOT_PKG_CACHE_HOME") or os.environ.get("COPILOT_CACHE_HOME")
    return stated or f"{os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')}/copilot"
