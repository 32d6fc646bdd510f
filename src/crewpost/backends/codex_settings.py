"""What crewpost takes from Codex's settings: folder trust, the provider and the proxy."""

import os
import sys
import tomllib

import tomli_w

from crewpost.backends import vendor_settings
from crewpost.backends.base import TOKEN_VARIABLE, Launch, ToolAccess
from crewpost.backends.transport import mcp_bridge
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import Confinement

_PROVIDER_KEYS = (
    *("model", "model_provider", "model_providers", "model_catalog_json", "oss_provider"),
    *("openai_base_url", "chatgpt_base_url", "forced_login_method", "forced_chatgpt_workspace_id"),
)


def recorded_trust(folder: str) -> bool | None:
    settings = vendor_settings.read_or_empty(f"{users_home()}/config.toml", tomllib.loads)
    projects = table(settings, "projects")
    levels = {path: table(projects, path).get("trust_level") for path in projects}
    answers = {path: level == "trusted" for path, level in levels.items() if level}
    return vendor_settings.recorded_trust(folder, answers)


def trust_setting(launch: Launch) -> str:
    """The value of `-c` that states the folder's trust for one process.

    Codex trusts a folder that has no level as soon as a thread may write there, and saves that.
    """
    trusted = launch.settings.trusted and recorded_trust(launch.settings.folder) is not False
    level = "trusted" if trusted else "untrusted"
    entries = (
        f'{jsontext.encode_text(folder)} = {{trust_level = "{level}"}}'
        for folder in vendor_settings.project_folders(launch.folder)
    )
    return f"projects={{{', '.join(entries)}}}"


def variables(launch: Launch) -> dict[str, str]:
    """Those to add. An isolated member gets a home with only the login and the provider."""
    if launch.confinement is Confinement.SANDBOX:
        return {}
    home = users_home()
    stated = {**launch.environment, **vendor_settings.read_variables(f"{home}/.env")}
    added = vendor_settings.proxy_exceptions(stated)
    if launch.settings.isolated:
        vendor_settings.share(("auth.json", ".env"), home, launch.private_folder)
        path = f"{launch.private_folder}/config.toml"
        vendor_settings.write_private(path, tomli_w.dumps(kept_in_isolation()).encode())
        added["CODEX_HOME"] = launch.private_folder
    return added


def kept_in_isolation() -> Record:
    home = users_home()
    settings = vendor_settings.read(f"{home}/config.toml", tomllib.loads)
    provider = {key: settings[key] for key in _PROVIDER_KEYS if key in settings}
    if catalog := provider.get("model_catalog_json"):
        provider["model_catalog_json"] = os.path.join(home, os.path.expanduser(catalog))
    return provider


def tool_server(tools: ToolAccess) -> Record:
    """How Codex reaches the team tools without going through the user's proxy."""
    stated = vendor_settings.read_variables(f"{users_home()}/.env").get("NO_PROXY")
    if stated is None or vendor_settings.covers_tools_host(stated):
        return {"url": tools.url, "http_headers": {"Authorization": f"Bearer {tools.token}"}}
    # Codex's `.env` replaces the variable that we set. The bridge uses no proxy.
    return {
        "command": sys.executable,
        "args": ["-I", mcp_bridge.__file__, tools.url],
        "env": {TOKEN_VARIABLE: tools.token},
    }


def users_home() -> str:
    return os.path.abspath(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))
