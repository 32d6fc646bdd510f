"""A real PostgreSQL of the tests' own, and a relay to it that can be cut."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg

from support import agents

PASSWORD = "s3cret:pass"
_numbers = itertools.count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, standby_of=None, listen="127.0.0.1", role=True, certified=False):
        newest = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
        self.programs = Path(newest or agents.required("initdb")).parent
        openssl = certified and agents.required("openssl")
        self.folder, self.port = Path(tempfile.mkdtemp(dir="/tmp")), free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self.folder, self._user)
        if standby_of:
            self._run("pg_basebackup", "-R", "-c", "fast", "-d", standby_of.as_admin, "-D", "data")
        else:
            self._run(
                "initdb",
                "--no-sync",
                "-U",
                "admin",
                "-E",
                "UTF8",
                "--auth-local=trust",
                "--auth-host=reject",
                "data",
            )
            (self.folder / "data/pg_hba.conf").write_text(
                "local all admin trust\nlocal replication admin trust\n"
                "host all crew all scram-sha-256\n"
            )
        self.as_admin = f"host={self.folder} port={self.port} user=admin dbname=postgres"
        self._options = f"-p {self.port} -k {self.folder} -h {listen} -c max_connections=300"
        if certified:
            self._run(
                openssl,
                *("req", "-x509", "-noenc", "-subj", f"/CN={listen}"),
                *("-keyout", "data/server.key", "-out", "data/server.crt"),
            )
            self._options += " -c ssl=on"
        self.start()
        if role and not standby_of:
            self.sql(f"CREATE ROLE crew LOGIN PASSWORD '{PASSWORD}'")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(subprocess.CalledProcessError):
            self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", self._options)

    def crash(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def promote(self):
        self._run("pg_ctl", "promote", "-D", "data")

    def sql(self, statement):
        with psycopg.connect(self.as_admin, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """With no more rights than the docs give the role."""
        name = f"crew{next(_numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        self.sql(f"GRANT CONNECT, CREATE ON DATABASE {name} TO crew")
        return f"postgresql://crew:{PASSWORD.replace(':', '%3A')}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *words):
        subprocess.run(
            [self.programs / program, *words],
            cwd=self.folder,
            user=self._user,
            env={"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
        )


class Relay:
    """Stands between a client and the server. `spoil` may cut the link at a chosen message."""

    def __init__(self, url, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        own = self._listener.getsockname()[1]
        self.url = f"{url.replace(f':{port}/', f':{own}/')}?sslmode=disable"
        self.direct_url = url
        self._port, self._sockets = port, []
        self.is_down = False
        self.spoil = lambda data: None
        """Returns "request" or "answer" to say which is to be lost."""
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            with suppress(OSError, IndexError):
                self._sockets.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self.is_down:
                client.close()
                continue
            server, doomed = socket.create_connection(("127.0.0.1", self._port)), threading.Event()
            self._sockets += [client, server]
            for pump in (self._requests, self._answers):
                threading.Thread(target=pump, args=[client, server, doomed], daemon=True).start()

    def _requests(self, client, server, doomed):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if (lost := self.spoil(data)) == "request":
                    return self.cut()
                if lost == "answer":
                    doomed.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)
        return None

    def _answers(self, client, server, doomed):
        with suppress(OSError):
            while data := server.recv(1 << 16):
                if doomed.is_set():
                    return self.cut()
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)
        return None
