"""Mail through a PostgreSQL server that runs on the same machine, with its default syncing."""

import os
import random
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from crewpost import Team
from support.postgres import Server
from workloads import PROGRAM, texts, together

_SECONDS = 4


@contextmanager
def served():
    with Server() as server:
        os.environ["CREWPOST_STORE"] = server.new_database()
        yield server


def sends(side, clients):
    """The time that passes for each message, with all clients sending at once."""
    with served() as server:
        team = Team.create("bench")
        senders, reader = [team.join(f"m{n}") for n in range(clients)], team.join("reader")
        if side != "crewpost":
            return [1e3 / _pgbench(server, team, clients, alike=side == "same SQL")]
        deadline = time.monotonic() + _SECONDS

        def write(number):
            while time.monotonic() < deadline:
                senders[number].send("reader", "x" * 200)

        together(write, clients)
        return [_SECONDS * 1e3 / len(reader.peek())]


def _pgbench(server, team, clients, alike):
    """Transactions a second: of one insert, or of the very statements that a send makes."""
    url, connection = os.environ["CREWPOST_STORE"], team.store.ledger.database._connection
    connection.send(
        "CREATE SCHEMA bench; CREATE TABLE bench.mail (id BIGSERIAL PRIMARY KEY, text TEXT)"
    )
    script = f"INSERT INTO bench.mail (text) VALUES ('{'x' * 200}');"
    if alike:
        sent, send = [], connection.send
        team.member("m0").send("reader", "Warm.")
        connection.send = lambda *statements: sent.append(";".join(statements)) or send(*statements)
        message = team.member("m0").send("reader", "x" * 200).id
        script = "\\set id random(1, 1000000000000000)\n"
        script += "".join(sql.replace(";", "\\;") + ";\n" for sql in sent)
        script = script.replace(message, ":id").replace(connection.writer_id, ":client_id")
    Path("script").write_text(script)
    words = ["-n", "-f", "script", "-c", str(clients), "-j", "2", "-T", str(_SECONDS), url]
    printed = subprocess.check_output([server.programs / "pgbench", *words], text=True)
    return float(re.search(r"tps = ([\d.]+)", printed)[1])


def wake(side, members):
    """From the start of a send to an idle member of a run, until its program has started."""
    count = members - 1 if side == "crewpost" else 2
    os.mkfifo("woken")
    table = f'backend = "command"\ncount = {count}\ncommand = ["sh", "-c", "echo > woken"]'
    Path("team.toml").write_text(f'name = "bench"\n[members.m]\n{table}')
    with served(), open("woken", "r+b", buffering=0) as woken:
        subprocess.run([*PROGRAM, "run", "team.toml", "--detach"], check=True, capture_output=True)
        try:
            team, timings = Team.open("bench"), []
            while sum(each.state == "idle" for each in team.presence.activities().values()) < count:
                time.sleep(0.5)
            for text in texts(60):
                time.sleep(random.uniform(0.1, 0.15))
                began = time.perf_counter()
                team.member().send(f"m-{random.randint(1, count)}", text)
                woken.read(1)
                timings.append((time.perf_counter() - began) * 1e3)
        finally:
            subprocess.run([*PROGRAM, "stop"], check=True, capture_output=True)
    return timings
