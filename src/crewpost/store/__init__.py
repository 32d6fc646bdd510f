"""Where a team is kept. `contract` says what every store does; no rule of a team lives here."""

import os

from crewpost.errors import BadInput
from crewpost.store.contract import Site
from crewpost.store.files.site import FileSite
from crewpost.system import folders


def site_from_environment() -> Site:
    if os.environ.get("CREWPOST_STORE"):
        raise BadInput(
            "CREWPOST_STORE is set, but this version keeps teams in local files only.", "Unset it."
        )
    durability = os.environ.get("CREWPOST_DURABILITY", "").strip().lower() or "power"
    if durability not in ("power", "process"):
        raise BadInput(f"CREWPOST_DURABILITY is {durability!r}.", "Set it to power or process.")
    return FileSite(folders.claude_folder(), folders.state_folder(), sync=durability == "power")
