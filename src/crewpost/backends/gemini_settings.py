"""What crewpost takes from Gemini's settings: folder trust, the provider and the proxy."""

import os
from pathlib import Path

from crewpost.backends import vendor_settings
from crewpost.backends.base import Launch, Settings
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext
from crewpost.model.jsontext import Record
from crewpost.sandbox.needs import AgentNeeds, Confinement

_LOGIN_FILES = ("oauth_creds.json", "gemini-credentials.json", "google_accounts.json", ".env")
# Gemini takes these from a folder's `.env` even if it does not trust the folder.
_ACCOUNT_VARIABLES = (
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
)
_KEY_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_URL_VARIABLES = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "CODE_ASSIST_ENDPOINT")
_GOOGLE_APIS = ("generativelanguage", "cloudcode-pa", "oauth2", "aiplatform")
_INSTRUCTIONS = ("GEMINI.md", "agents", "commands", "extensions", "policies", "skills")


def trusts(folder: str) -> bool:
    usual = f"{_users_home()}/.gemini/trustedFolders.json"
    rules = vendor_settings.read_or_empty(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH", usual))
    answers = {path: rule in ("TRUST_FOLDER", "TRUST_PARENT") for path, rule in rules.items()}
    return bool(vendor_settings.recorded_trust(folder, answers))


def variables(launch: Launch) -> dict[str, str]:
    """Those to add. An isolated member gets a home with only the login and the provider."""
    if launch.confinement is Confinement.SANDBOX:
        return {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    from_file = _file_variables(launch)
    # Not `--skip-trust`, which takes effect only after the settings and `.env` have been read.
    added = {"GEMINI_CLI_TRUST_WORKSPACE": "true" if launch.settings.trusted else "false"}
    if not launch.settings.trusted:
        # In such a folder Gemini skips the user's `.env` too, and with it the user's provider.
        users = dict.fromkeys(_ACCOUNT_VARIABLES, "") | from_file
        added = {name: users[name] for name in users if name not in launch.environment} | added
    if launch.settings.isolated:
        _prepare_home(launch.private_folder)
        added["GEMINI_CLI_HOME"] = launch.private_folder
    return added | vendor_settings.proxy_exceptions({**from_file, **launch.environment})


def sandbox_needs(settings: Settings) -> AgentNeeds:
    home = _users_home()
    folder = f"{home}/.gemini"
    if settings.isolated:
        copied = _kept_in_isolation()
    else:
        copied = vendor_settings.read_or_empty(f"{folder}/settings.json")
    from_file = vendor_settings.read_variables(f"{folder}/.env")
    from_file = from_file or vendor_settings.read_variables(f"{home}/.env")
    variables = {**from_file, **os.environ}
    logins = [f"{folder}/{name}" for name in _LOGIN_FILES if name != ".env"]
    method = table(table(copied, "security"), "auth").get("selectedType")

    obstacle = None
    if not any(map(variables.get, _KEY_VARIABLES)):
        if method in ("vertex-ai", "compute-default-credentials", "cloud-shell"):
            obstacle = "Gemini CLI logs in with your cloud account"
        elif method and not any(map(os.path.exists, logins)):
            obstacle = "Gemini CLI keeps its login in the system's keyring"
    region = variables.get("GOOGLE_CLOUD_LOCATION", "global")
    providers = [variables.get(name, "") for name in _URL_VARIABLES]
    if any(map(os.path.exists, logins)) or not any(providers):
        for host in (*_GOOGLE_APIS, f"{region}-aiplatform"):
            providers.append(f"https://{host}.googleapis.com")
    return AgentNeeds(
        folders=[folder],
        copies={f"{folder}/settings.json": jsontext.encode(copied)},
        read_only=[] if settings.isolated else [f"{folder}/{name}" for name in _INSTRUCTIONS],
        logins=logins,
        login_variables=[*_KEY_VARIABLES, *_URL_VARIABLES, "GEMINI_DEFAULT_AUTH_TYPE"],
        variables={name: from_file[name] for name in from_file if name not in os.environ},
        providers=providers,
        servers=vendor_settings.server_urls(table(copied, "mcpServers")),
        ignored_hosts=("play.googleapis.com",),
        obstacle=obstacle,
    )


def _file_variables(launch: Launch) -> dict[str, str]:
    """Those of the nearest `.env`, which is the only one that Gemini reads."""
    home, folder = Path(_users_home()), Path(launch.folder)
    settings = vendor_settings.read_or_empty(f"{home}/.gemini/settings.json")
    ignores_local = table(settings, "advanced").get("ignoreLocalEnv")
    places = [folder, *folder.parents, home] if launch.settings.trusted else [home]
    for place in places:
        names = [".gemini/.env"] if ignores_local and place != home else [".gemini/.env", ".env"]
        for name in names:
            if os.path.exists(place / name):
                return vendor_settings.read_variables(str(place / name))
    return {}


def _prepare_home(home: str) -> None:
    users_home = _users_home()
    os.makedirs(f"{home}/.gemini", exist_ok=True)
    vendor_settings.share((".env",), users_home, home)
    vendor_settings.share(_LOGIN_FILES, f"{users_home}/.gemini", f"{home}/.gemini")
    kept = jsontext.encode(_kept_in_isolation())
    vendor_settings.write_private(f"{home}/.gemini/settings.json", kept)


def _kept_in_isolation() -> Record:
    settings = vendor_settings.read(f"{_users_home()}/.gemini/settings.json")
    return {
        "security": {"auth": table(table(settings, "security"), "auth")},
        "model": table(settings, "model"),
        "advanced": {"ignoreLocalEnv": bool(table(settings, "advanced").get("ignoreLocalEnv"))},
        # Without the user's refusal, Gemini would send usage statistics to Google.
        "privacy": table(settings, "privacy"),
    }


def _users_home() -> str:
    return os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
