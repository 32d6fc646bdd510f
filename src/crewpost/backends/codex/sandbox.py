"""Codex in crewpost's sandbox, and in its own."""

import os
import subprocess
import tempfile
import tomllib
from collections.abc import Sequence

import tomli_w

from crewpost.backends import codex_settings, vendor_settings
from crewpost.backends.base import Gate, Launch, Settings
from crewpost.backends.vendor_settings import table
from crewpost.model.jsontext import Record
from crewpost.model.network import HostPattern
from crewpost.sandbox.needs import AgentNeeds, Confinement
from crewpost.team.permissions.policy import Action, Rule

_OPENAI = ("https://api.openai.com", "https://chatgpt.com", "https://auth.openai.com")
_LOCAL_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
_URL_VARIABLES = ("OPENAI_BASE_URL", "CODEX_OSS_BASE_URL", "CODEX_REFRESH_TOKEN_URL_OVERRIDE")
_LOGIN_VARIABLES = ("OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN")
_INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "hooks.json", "plugins", "rules", "skills")
_WEB_SEARCH = Action("tool", "WebSearch", "WebSearch", {})
_PROBE_SECONDS = 20


def needs(settings: Settings) -> AgentNeeds:
    home = codex_settings.users_home()
    if settings.isolated:
        config = codex_settings.kept_in_isolation()
    else:
        config = vendor_settings.read_or_empty(f"{home}/config.toml", tomllib.loads)
    stated = vendor_settings.read_variables(f"{home}/.env")
    variables = {**os.environ, **stated}
    name, provider = _provider_in_use(config, settings.command or ())

    urls = [variables.get(name, "") for name in _URL_VARIABLES]
    urls += [str(config.get(key, "")) for key in ("openai_base_url", "chatgpt_base_url")]
    keys = list(_URL_VARIABLES)
    urls.append(str(provider.get("base_url") or _LOCAL_PROVIDERS.get(name, "")))
    keys += [str(provider.get("env_key")), *table(provider, "env_http_headers").values()]
    if name == "openai" or provider.get("requires_openai_auth"):
        keys += _LOGIN_VARIABLES
        has_account = os.path.exists(f"{home}/auth.json") or "CODEX_ACCESS_TOKEN" in variables
        if has_account or not (provider.get("base_url") or config.get("openai_base_url")):
            urls += _OPENAI
    if name == "amazon-bedrock":
        keys.append("AWS_*")

    read_only = [] if settings.isolated else [f"{home}/{name}" for name in _INSTRUCTIONS]
    for key in ("model_catalog_json", "model_instructions_file"):
        if key in config:
            read_only.append(os.path.join(home, os.path.expanduser(str(config[key]))))
    if not config.get("plugins"):
        # Codex would fetch its catalogue of plug-ins from GitHub at every start.
        config = config | {"features": table(config, "features") | {"plugins": False}}
    copied = tomli_w.dumps(vendor_settings.without(config, "projects"))
    return AgentNeeds(
        folders=[home],
        copies={f"{home}/config.toml": copied.encode()},
        read_only=read_only,
        logins=[f"{home}/auth.json"],
        login_variables=keys,
        variables=stated,
        providers=urls,
        servers=vendor_settings.server_urls(table(config, "mcp_servers")),
        ignored_hosts=("chatgpt.com", "ab.chatgpt.com"),
        obstacle=_obstacle(config, name, provider),
    )


def has_own_sandbox(program: Sequence[str]) -> bool:
    """Codex's sandbox needs much the same of the kernel as ours, so it is tried."""
    mode = "-c", 'sandbox_mode="workspace-write"'
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                [*program, "sandbox", *mode, "--", "/bin/sh", "-c", ":"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PROBE_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return False
    return done.returncode == 0


def thread_parameters(launch: Launch, gate: Gate, parameters: Record) -> Record:
    """The parameters of a thread, changed for the sandbox that is in force."""
    if launch.confinement is Confinement.NONE:
        return parameters
    config = dict(parameters["config"])
    if not gate.allows(_WEB_SEARCH):
        config["web_search"] = "disabled"  # A search runs at the vendor, and cannot be asked about.
    if launch.confinement is Confinement.SANDBOX:
        # Codex's own sandbox does not start inside ours.
        return parameters | {"sandbox": "danger-full-access", "config": config}

    domains = _domains(launch.allow, "allow")
    config |= {
        "sandbox_workspace_write.exclude_slash_tmp": True,
        "sandbox_workspace_write.writable_roots": [],
        "sandbox_workspace_write.network_access": bool(domains),
    }
    if domains:
        domains |= _domains(launch.deny, "deny")
        config["features.network_proxy"] = {"enabled": True, "domains": domains}
    # Under any other policy a command could ask to leave the sandbox, and commands go unasked.
    return parameters | {"approvalPolicy": "never", "config": config}


def _domains(rules: Sequence[str], verdict: str) -> dict[str, str]:
    patterns = (HostPattern.parse(r.pattern) for r in map(Rule.parse, rules) if r.kind == "net")
    # Codex knows no ports, and a rule for one port must not open all.
    return {each.host: verdict for each in patterns if verdict == "deny" or each.port is None}


def _provider_in_use(config: Record, command: Sequence[str]) -> tuple[str, Record]:
    """A member's command may choose another provider than the settings do."""
    defined = table(config, "model_providers")
    profile = table(table(config, "profiles"), str(config.get("profile")))
    chosen = str(profile.get("model_provider") or config.get("model_provider") or "openai")
    choices = [word for word in command if word.startswith("model_provider=")]
    name = choices[-1].partition("=")[2].strip("\"'") if choices else chosen
    return name, table(defined, name)


def _obstacle(config: Record, name: str, provider: Record) -> str | None:
    store = config.get("cli_auth_credentials_store")
    has_file = os.path.exists(f"{codex_settings.users_home()}/auth.json")
    if store == "keyring" or (store == "auto" and not has_file):
        return "Codex keeps its login in the system's keyring"
    if "auth" in provider or name == "amazon-bedrock":
        return "Codex gets its key from a command or a cloud account"
    return None
