"""What only a store on a server has to get right."""

import json
import os
import threading
import time

import psutil
import psycopg
import pytest

from crewpost import Team
from crewpost.model.events.base import LogEntry
from crewpost.store.sql.query import Read
from support import faults
from support.postgres import PASSWORD, Relay
from support.project import crewpost, crewpost_json, processes_under, until

pytestmark = pytest.mark.usefixtures("postgres")


@pytest.fixture
def relay(shared_server, monkeypatch):
    relay = Relay(os.environ["CREWPOST_STORE"], shared_server.port)
    monkeypatch.setenv("CREWPOST_STORE", relay.url)
    return relay


def once(relay, marker, lost):
    def spoil(data):
        if marker in data:
            relay.spoil = lambda data: None
            return lost
        return None

    relay.spoil = spoil


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_commit_whose_outcome_is_unknown_is_made_exactly_once(relay, lost):
    once(relay, b"CREATE SCHEMA crewpost_", lost)
    team = Team.create("crew")
    ada, task = team.join("ada"), team.tasks.add("Once")
    for step in (lambda: ada.send("human", "Once."), ada.claim, lambda: ada.complete(task.id)):
        once(relay, b"COMMIT", lost)
        step()
    assert [message.text for message in team.member().peek()] == ["Once."]
    assert (team.tasks.get(task).fence, team.tasks.get(task).attempts) == (1, 1)


def test_a_transaction_is_not_played_again_on_what_has_changed(relay):
    team = Team.create("crew")
    ada, task = team.join("ada"), team.tasks.add("Contested")
    team.join("bo")

    def spoil(data):
        if b"COMMIT" in data:
            relay.spoil = lambda data: None
            relay.is_down = True
            threading.Thread(target=bo_claims).start()
            return "request"
        return None

    def bo_claims():
        direct = os.environ | {"CREWPOST_STORE": relay.direct_url}
        crewpost("tasks", "claim", 1, "--as", "bo", env=direct)
        relay.is_down = False

    relay.spoil = spoil
    assert ada.claim() is None
    assert (team.tasks.get(task).owner, team.tasks.get(task).fence) == ("bo", 1)


def test_mail_waits_while_a_members_connection_is_down_and_arrives_once(shared_server, team, ada):
    relay = Relay(os.environ["CREWPOST_STORE"], shared_server.port)
    there = {"env": os.environ | {"CREWPOST_STORE": relay.url, "CREWPOST_HOST": "there"}}
    relay.is_down = True
    sent = [team.member().send("ada", f"Number {n}.").id for n in range(3)]
    assert "cannot be reached" in crewpost("read", "--as", "ada", status=1, **there).stderr
    assert {team.receipts.of(each).stage for each in sent} == {"queued"}
    relay.is_down = False
    once(relay, b"mail_handled", "answer")
    assert [message["id"] for message in crewpost_json("read", "--as", "ada", **there)] == sent
    assert crewpost_json("read", "--as", "ada", **there) == []


def test_a_command_never_reports_a_success_that_it_does_not_know_of(relay):
    Team.create("crew")

    def spoil(data):
        relay.is_down = b"COMMIT" in data
        return "answer" if relay.is_down else None

    relay.spoil = spoil
    failed = crewpost("send", "team-lead", "Perhaps.", status=1)
    assert ("is not known" in failed.stderr, failed.stdout) == (True, "")


def test_a_reader_of_the_log_skips_no_event_of_concurrent_writers(team):
    def write(number):
        own = Team.open("crew")
        for step in range(50):
            with own.store.ledger.transaction():
                own.history.record_entry(LogEntry("step", f"w{number}", None, {"step": step}))
                if number % 2:  # these share the team's lock, and the trigger delays their commit
                    continue
                own.history.last_seq()  # the row has its number, and commits later
                time.sleep(0.001 * (step % 3))

    schema = team.store.ledger.database.schema
    with psycopg.connect(os.environ["CREWPOST_STORE"], autocommit=True) as connection:
        connection.execute(
            f"CREATE FUNCTION {schema}.dawdle() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN PERFORM pg_sleep(NEW.seq % 3 * 0.005); RETURN NEW; END $$;"
            f"CREATE TRIGGER dawdle AFTER INSERT ON {schema}.events FOR EACH ROW"
            f" EXECUTE FUNCTION {schema}.dawdle()"
        )
    waits, seen, after = [faults.in_child(lambda n=n: write(n)) for n in range(4)], [], 0
    deadline = time.monotonic() + 60
    while len(seen) < 201 and time.monotonic() < deadline:
        seen += team.history.events(after=after)
        after = seen[-1]["seq"]
    assert ([wait() for wait in waits], seen) == ([0] * 4, list(team.history.events()))


def test_the_servers_own_defaults_undo_no_promise(shared_server):
    database = os.environ["CREWPOST_STORE"].rpartition("/")[2]
    for setting in ("synchronous_commit = off", "idle_session_timeout = 200"):
        shared_server.sql(f"ALTER DATABASE {database} SET {setting}")
    team = Team.create("crew")
    with team.member().receive():
        time.sleep(0.5)
        assert "Another reader" in crewpost("read", status=1).stderr
    setting = Read("SELECT current_setting('synchronous_commit')")
    assert team.store.ledger.database.fetch(setting) == [("on",)]


def test_a_forked_child_does_not_keep_its_dead_parents_lock(team, home):
    def hold_and_die():
        with Team.open().member().receive():
            if os.fork() == 0:
                until((home / "done").exists)
            os._exit(0)

    faults.in_child(hold_and_die)()
    try:
        until(lambda: not team.presence.is_listening("human"), 5)
    finally:
        (home / "done").touch()


def test_a_waiting_reader_is_woken_and_does_not_poll(team, ada, monkeypatch):
    monkeypatch.setattr("crewpost.team.mail.mailbox.POLL_SECONDS", 600)
    threading.Timer(0.5, crewpost, ["send", "ada", "Wake up."]).start()
    with ada.receive(timeout=600) as messages:
        assert len(messages) == 1


def test_hosts_that_start_at_once_make_the_schema_once():
    waits = [faults.in_child(lambda n=n: Team.create(f"team-{n}") and None) for n in range(6)]
    assert ([wait() for wait in waits], len(Team.names())) == ([0] * 6, 6)


@pytest.mark.parametrize("fault", ["wrong", "@/x", "%zz", "/x"])
def test_no_error_holds_the_password(monkeypatch, fault):
    monkeypatch.setenv(
        "CREWPOST_STORE", os.environ["CREWPOST_STORE"].replace("s3cret", f"s3cret{fault}")
    )
    done = crewpost("teams", "--json", status=1)
    assert "s3cret" not in done.stdout + done.stderr


def test_members_reach_the_store_without_the_password_and_over_two_connections(project, home):
    body = """
        note("environments", dict(os.environ))
        subprocess.run(["crewpost", "send", "human", "Through the server."], check=True)
        wait_for("go")
    """
    project.program(body, {"a": {}}, count=30)
    run = project.start()
    until(lambda: Team.open().member().peek())
    supervisor = psutil.Process(run.pid)
    assert until(lambda: len(supervisor.net_connections()) == 2)
    lines = processes_under(home)
    assert (supervisor.cmdline() in lines, len(lines) > 2) == (True, True)
    (project / "go").touch()
    project.finish(run)
    told = json.dumps([project.notes("environments"), lines, project.progress()])
    assert "s3cret" not in told + crewpost("log").stdout
    [passfile] = (home / "state").glob("pgpass-????????")
    assert (passfile.stat().st_mode & 0o777, PASSWORD[:6] in passfile.read_text()) == (0o600, True)


def test_a_team_moves_whole_from_files_to_the_server_and_back(project, monkeypatch, home):
    server = os.environ["CREWPOST_STORE"]
    monkeypatch.delenv("CREWPOST_STORE")
    project.program('sys.exit(1) if task["key"] == "b" else print("Héllo")', {"a": {}, "b": {}})
    project.run(status=1)
    team = Team.open()
    team.join("ada").send("human", "Unread \U0001f600", key="k")
    team.notes.add("A note.")
    team.requests.submit_plan("ada", "A plan.", None)

    def everything():
        words = (
            ["tasks", "list"],
            ["read", "--peek"],
            ["read", "team-lead", "--all"],
            ["notes"],
            ["requests"],
        )
        return [crewpost_json(*each) for each in words], crewpost("log", "--json").stdout

    shown, log = everything()
    for variable, value in (("CREWPOST_STORE", server), ("CLAUDE_CONFIG_DIR", str(home / "other"))):
        crewpost("teams", "export", home / "backup")
        monkeypatch.delenv("CREWPOST_STORE", raising=False)
        monkeypatch.setenv(variable, value)
        (home / "cut").write_bytes(b"".join((home / "backup").read_bytes().splitlines(True)[:-3]))
        assert "cut short" in crewpost("teams", "import", home / "cut", status=1).stderr
        crewpost("teams", "import", home / "backup")
        assert "already" in crewpost("teams", "import", home / "backup", status=1).stderr
        moved, longer = everything()
        assert (moved, longer[: len(log)]) == (shown, log)
        assert crewpost_json("send", "human", "Again", "--as", "ada", "--key", "k")["duplicate"]
    assert project.run(status=1)["a"]["result"] == "Héllo"


def test_a_users_session_on_another_host_gets_its_mail_and_is_not_taken_for_dead(team, ada, bo):
    there = os.environ | {"CREWPOST_HOST": "there", "CREWPOST_MEMBER": "ada"}
    for text in ("FIRST", "SECOND"):
        assert not bo.send("ada", text).offline
        shown = crewpost("hook", "gemini", "AfterTool", input='{"session_id": "s"}', env=there)
        assert text in shown.stdout
    assert team.status()["members"][0]["state"] == "running"
