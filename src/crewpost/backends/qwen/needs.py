"""What Qwen Code takes into the sandbox: its settings, and the providers that they name."""

import os

from crewpost.backends import vendor_settings
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds

_INSTRUCTIONS = ("QWEN.md", "commands", "extensions", "rules", "skills")
_PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "gemini": ("GEMINI_API_KEY", "GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://dashscope.aliyuncs.com"),
    "openai-responses": ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com"),
}
"""Each kind of login, with the variables for its key and its address, and its usual address."""


def in_sandbox() -> AgentNeeds:
    folder = os.path.abspath(os.path.expanduser(os.environ.get("QWEN_HOME") or "~/.qwen"))
    settings = vendor_settings.read_or_empty(f"{folder}/settings.json")
    from_files = {
        **vendor_settings.read_variables(os.path.expanduser("~/.env")),
        **vendor_settings.read_variables(f"{folder}/.env"),
    }
    variables = {**table(settings, "env"), **from_files, **os.environ}
    login = table(table(settings, "security"), "auth")
    # Without a choice, Qwen Code takes the kind of login for which it finds a key.
    with_key = (kind for kind, (key, _, _) in _PROVIDERS.items() if variables.get(key))
    kind = login.get("selectedType") or next(with_key, None)
    if kind not in _PROVIDERS:
        return AgentNeeds(obstacle="Qwen Code does not log in with an API key")

    key_variable, url_variable, usual_url = _PROVIDERS[kind]
    models = _listed_models(settings)
    return AgentNeeds(
        folders=[folder],
        copies={f"{folder}/settings.json": jsontext.encode(settings)},
        read_only=[f"{folder}/{name}" for name in _INSTRUCTIONS],
        login_variables=[key_variable, *(model["envKey"] for model in models if "envKey" in model)],
        variables={name: from_files[name] for name in from_files if name not in os.environ},
        providers=[
            variables.get(url_variable) or login.get("baseUrl") or usual_url,
            *(model["baseUrl"] for model in models if "baseUrl" in model),
        ],
        servers=vendor_settings.server_urls(table(settings, "mcpServers")),
        ignored_hosts=("*.rum.aliyuncs.com",),
    )


def _listed_models(settings: Record) -> list[Record]:
    """The models under `modelProviders`, each of which may have its own key and address."""
    models = []
    for listed in table(settings, "modelProviders").values():
        entries = listed.get("models") if isinstance(listed, dict) else listed
        models += [entry for entry in entries or () if isinstance(entry, dict)]
    return models
