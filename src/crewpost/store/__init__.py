"""Where a team is kept. `contract` says what every store does; no rule of a team lives here."""

import os

from crewpost.errors import BadInput
from crewpost.store.contract import StoreBackend
from crewpost.store.files.backend import FileBackend
from crewpost.system import folders


def backend_from_environment() -> StoreBackend:
    durability = os.environ.get("CREWPOST_DURABILITY", "").strip().lower() or "power"
    if durability not in ("power", "process"):
        raise BadInput(f"CREWPOST_DURABILITY is {durability!r}.", "Set it to power or process.")
    if url := os.environ.get("CREWPOST_STORE", "").strip():
        try:
            from crewpost.store.postgres.backend import PostgresBackend
        except ImportError:
            raise BadInput("CREWPOST_STORE needs psycopg.", "Install crewpost[postgres].") from None
        return PostgresBackend(url, folders.state_folder(), sync=durability == "power")
    return FileBackend(folders.claude_folder(), folders.state_folder(), sync=durability == "power")
