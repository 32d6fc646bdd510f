"""Where the server is. The password goes to libpq, and to nothing else."""

import os
import zlib
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from crewpost.errors import BadInput
from crewpost.store.disk import Disk
from crewpost.store.locks import WriterLock

# Without these, a cut network looks like a slow server for a quarter of an hour.
_DEFAULTS = {
    "application_name": "crewpost",
    "client_encoding": "UTF8",
    "connect_timeout": "3",
    "keepalives_idle": "3",
    "keepalives_interval": "1",
    "keepalives_count": "3",
    "tcp_user_timeout": "6000",
    "target_session_attrs": "read-write",
}
_SECRETS = ("password", "sslpassword")


class Address:
    """The options of a connection URL. As text, an address shows no password."""

    def __init__(self, url: str) -> None:
        try:
            self._stated = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except psycopg.Error:
            # The error's own text may quote the password.
            self._stated = {}
        # An unescaped sign makes part of a password pass for one of these, which errors show.
        host, port, database = (self._stated.get(key, "") for key in ("host", "port", "dbname"))
        has_stray_at_sign = "@" in host.lstrip("@") or "@" in database
        has_odd_port = bool(port.strip("0123456789,"))
        if not self._stated or has_stray_at_sign or has_odd_port:
            raise BadInput(
                "CREWPOST_STORE is not a PostgreSQL URL.",
                "Use postgresql://USER@HOST/DATABASE, and write signs in a password as %XX.",
            )

    def __str__(self) -> str:
        host, port = self._stated.get("host", "localhost"), self._stated.get("port", "5432")
        return f"{host}:{port}/{self._stated.get('dbname', '')}"

    def connect(self) -> "psycopg.Connection[tuple[object, ...]]":
        conninfo = psycopg.conninfo.make_conninfo("", **(_DEFAULTS | self._stated))
        return psycopg.connect(conninfo, autocommit=True, cursor_factory=psycopg.ClientCursor)

    def for_children(self, private_folder: str) -> str:
        """The same address, with the password in a file that only this user can read."""
        public = {key: value for key, value in self._stated.items() if key not in _SECRETS}
        if password := self._stated.get("password") or os.environ.get("PGPASSWORD"):
            path = f"{private_folder}/pgpass-{zlib.crc32(repr(public).encode()):08x}"
            public["passfile"] = path
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            escaped = password.replace("\\", "\\\\").replace(":", "\\:")
            with WriterLock(f"{path}.guard"):
                Disk(sync=False).replace(path, f"*:*:*:*:{escaped}\n".encode())
        return f"postgresql://?{urlencode(public, quote_via=quote)}"
