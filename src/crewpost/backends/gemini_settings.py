"""What crewpost takes from Gemini's settings: folder trust, the provider and the proxy."""

import os
from pathlib import Path

from crewpost.backends import vendor_settings
from crewpost.backends.base import Launch
from crewpost.backends.vendor_settings import table
from crewpost.model import jsontext

_LOGIN_FILES = ("oauth_creds.json", "gemini-credentials.json", "google_accounts.json", ".env")
# Gemini takes these from a folder's `.env` even if it does not trust the folder.
_ACCOUNT_VARIABLES = (
    *("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
)


def trusts(folder: str) -> bool:
    usual = f"{_users_home()}/.gemini/trustedFolders.json"
    rules = vendor_settings.read_or_empty(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH", usual))
    answers = {path: rule in ("TRUST_FOLDER", "TRUST_PARENT") for path, rule in rules.items()}
    return bool(vendor_settings.recorded_trust(folder, answers))


def variables(launch: Launch) -> dict[str, str]:
    """Those to add. An isolated member gets a home with only the login and the provider."""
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
    settings = vendor_settings.read(f"{users_home}/.gemini/settings.json")
    kept = {
        "security": {"auth": table(table(settings, "security"), "auth")},
        "model": table(settings, "model"),
        "advanced": {"ignoreLocalEnv": bool(table(settings, "advanced").get("ignoreLocalEnv"))},
        # Without the user's refusal, Gemini would send usage statistics to Google.
        "privacy": table(settings, "privacy"),
    }
    vendor_settings.write_private(f"{home}/.gemini/settings.json", jsontext.encode(kept))


def _users_home() -> str:
    return os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~")
