"""What opencode takes into the sandbox: its folders, and the one provider of its model."""

import glob
import os
import re
from typing import NamedTuple

from crewpost.backends import vendor_settings
from crewpost.backends.base import Settings
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds

CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"

_CONFIG_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_INSTALLED = ("node_modules", "package-lock.json")
_VARIABLE_IN_CONFIG = re.compile(r"\{env:(\w+)\}")


class _Provider(NamedTuple):
    """Where a provider is reached, and the variables that hold its key."""

    urls: list[str]
    variables: list[str]


# opencode's catalog leaves out the address of a provider whose own library knows it.
_KNOWN_PROVIDERS = {
    "anthropic": _Provider(["https://api.anthropic.com"], ["ANTHROPIC_API_KEY"]),
    "github-copilot": _Provider(["https://api.githubcopilot.com"], []),
    "google": _Provider(
        ["https://generativelanguage.googleapis.com"],
        ["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"],
    ),
    "groq": _Provider(["https://api.groq.com"], ["GROQ_API_KEY"]),
    "mistral": _Provider(["https://api.mistral.ai"], ["MISTRAL_API_KEY"]),
    "openai": _Provider(
        ["https://api.openai.com", "https://auth.openai.com", "https://chatgpt.com"],
        ["OPENAI_API_KEY"],
    ),
    "opencode": _Provider(["https://opencode.ai"], ["OPENCODE_API_KEY"]),
    "openrouter": _Provider(["https://openrouter.ai"], ["OPENROUTER_API_KEY"]),
    "xai": _Provider(["https://api.x.ai"], ["XAI_API_KEY"]),
}


def in_sandbox(settings: Settings) -> AgentNeeds:
    config_folder = _folder("XDG_CONFIG_HOME", ".config")
    data_folder = _folder("XDG_DATA_HOME", ".local/share")
    cache_folder = _folder("XDG_CACHE_HOME", ".cache")
    state_folder = _folder("XDG_STATE_HOME", ".local/state")
    own_paths = [os.environ.get(name, "") for name in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")]
    paths = [*(f"{config_folder}/{name}" for name in _CONFIG_FILES), own_paths[0]]
    configs = [vendor_settings.read_or_empty(path) for path in paths]
    configs.append(vendor_settings.parse(os.environ.get(CONFIG_VARIABLE, ""), CONFIG_VARIABLE))

    models = [str(config["model"]) for config in configs if config.get("model")]
    model = settings.model or (models[-1] if models else "")
    catalog = f"{cache_folder}/models.json"
    provider = _provider(model.partition("/")[0], configs, vendor_settings.read_or_empty(catalog))
    obstacle = None
    if not model:
        obstacle = "neither the team file nor your opencode settings name its model"
    elif not provider.urls:
        obstacle = f"crewpost does not know the address of the provider of {model}"
    servers = [url for each in configs for url in vendor_settings.server_urls(table(each, "mcp"))]
    return AgentNeeds(
        folders=[config_folder, data_folder, cache_folder, state_folder],
        copies=_no_install(config_folder),
        read_only=[
            *_entries(config_folder),
            catalog,
            f"{cache_folder}/packages",
            *filter(None, own_paths),
        ],
        logins=[f"{data_folder}/auth.json"],
        login_variables=[*provider.variables, CONFIG_VARIABLE],
        variables={"OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"},
        providers=provider.urls,
        servers=servers,
        obstacle=obstacle,
    )


def _provider(name: str, configs: list[Record], catalog: Record) -> _Provider:
    known = _KNOWN_PROVIDERS.get(name, _Provider([], []))
    urls, variables = list(known.urls), list(known.variables)
    stated_urls = []
    described = [table(table(config, "provider"), name) for config in configs]
    for description in (table(catalog, name), *described):
        options = table(description, "options")
        variables += _VARIABLE_IN_CONFIG.findall(str(options))
        if name not in _KNOWN_PROVIDERS:
            variables += description.get("env") or ()
        url = options.get("baseURL") or description.get("api")
        if isinstance(url, str):
            urls.append(_VARIABLE_IN_CONFIG.sub(lambda found: os.environ.get(found[1], ""), url))
            if options.get("baseURL"):
                stated_urls.append(urls[-1])
    return _Provider(stated_urls or urls, variables)


def _entries(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in glob.glob("*", root_dir=folder)]


def _no_install(config_folder: str) -> dict[str, bytes]:
    """Files that keep opencode from fetching a library, which only the user's plug-ins need."""
    if any(os.path.lexists(f"{config_folder}/{name}") for name in _INSTALLED):
        return {}
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    return {
        f"{config_folder}/node_modules/.keep": b"",
        f"{config_folder}/package-lock.json": jsontext.encode(lock),
    }


def _folder(variable: str, usual: str) -> str:
    return f"{os.environ.get(variable) or os.path.expanduser(f'~/{usual}')}/opencode"
