"""Chooses the store backend that the environment names."""

import os

from crewpost.errors import BadInput
from crewpost.store.contract import StoreBackend
from crewpost.store.files.backend import FileBackend
from crewpost.system import folders


def backend_from_environment() -> StoreBackend:
    sync = _wants_sync()
    url = os.environ.get("CREWPOST_STORE", "").strip()
    if not url:
        return FileBackend(folders.claude_folder(), folders.state_folder(), sync=sync)
    try:
        from crewpost.store.postgres.backend import PostgresBackend
    except ImportError:
        raise BadInput(
            "CREWPOST_STORE is set, but the PostgreSQL driver psycopg is not installed.",
            "Install crewpost[postgres], or unset CREWPOST_STORE.",
        ) from None
    return PostgresBackend(url, folders.state_folder(), sync=sync)


def _wants_sync() -> bool:
    durability = os.environ.get("CREWPOST_DURABILITY", "").strip().lower() or "power"
    if durability not in ("power", "process"):
        raise BadInput(
            f"CREWPOST_DURABILITY cannot be {durability!r}.",
            "Set CREWPOST_DURABILITY to power or process.",
        )
    return durability == "power"
