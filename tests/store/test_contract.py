"""What every store must do. Nothing here knows how a store keeps its records."""

import threading
import time

import pytest

from crewpost.errors import Conflict, NotFound
from crewpost.model import envelope
from crewpost.model.events.teams import Notice
from crewpost.model.roster import Roster
from crewpost.model.task import State, Task
from crewpost.store.contract import Change
from crewpost.store.selection import backend_from_environment
from support import faults
from support.project import until

EVENT = Notice(text="Something happened.")


@pytest.fixture
def backend(each_store):
    return backend_from_environment()


def create(backend, name="crew"):
    return backend.create(Roster.new(name, description="", cwd="/", now=time.time()), EVENT)


@pytest.fixture
def store(backend):
    store = create(backend)
    yield store
    store.close()


def post(store, *texts, deliver=True):
    messages = [envelope.compose("ada", "bo", text, timestamp="now") for text in texts]
    store.ledger.mail.post(messages)
    if deliver:
        store.inboxes.deliver("bo")


def texts(messages):
    return [message.text for message in messages]


def add_task(store, subject="Go"):
    [added] = store.tasks.create(lambda first: [Change(Task(str(first), subject))])
    return added


def test_a_name_is_one_team_however_it_is_spelt(backend, store):
    with pytest.raises(Conflict):
        create(backend, "CREW")
    assert list(backend.names()) == ["crew"]
    assert backend.open("Crew").roster.read().team == "crew"
    assert backend.open("other") is None


def test_a_reused_name_inherits_nothing_and_the_old_history_stays(backend, store):
    post(store, "never read")
    add_task(store)
    store.delete()
    assert "never read" in [e.data.get("text") for e in backend.past_ledger("crew").events.after()]
    again = create(backend)
    assert (again.inboxes.peek("bo"), again.tasks.all()) == ([], {})
    with pytest.raises(NotFound):
        store.roster.read()


def test_taken_mail_stays_unread_until_acknowledged_and_is_then_a_repeat(store):
    post(store, "one", "two")
    assert [m.redelivered for m in store.inboxes.take("bo").messages] == [False, False]
    post(store, "three")
    taken = store.inboxes.take("bo")
    assert [m.redelivered for m in taken.messages] == [True, True, False]
    post(store, "four")
    store.inboxes.mark_handled("bo", taken, prune=True)
    assert texts(store.inboxes.peek("bo")) == ["four"]


def test_some_mail_can_be_handled_ahead_of_the_rest(store):
    post(store, "chat", "control", "more chat")
    taken = store.inboxes.take("bo", lambda message: message.text == "control")
    store.inboxes.mark_handled("bo", taken, prune=True)
    rest = store.inboxes.take("bo").messages
    assert [(m.text, m.redelivered) for m in rest] == [("chat", False), ("more chat", False)]


def test_mail_that_was_left_in_the_outbox_is_delivered_in_order(store):
    post(store, "one", deliver=False)
    assert texts(store.inboxes.peek("bo")) == ["one"]
    post(store, "two")
    assert texts(store.inboxes.take("bo").messages) == ["one", "two"]


def test_a_watcher_hears_which_inbox_changed(store):
    heard = threading.Event()
    with store.inboxes.watch(lambda name: name == "bo" and heard.set()):
        post(store, "wake up")
        assert heard.wait(10)


def test_a_transaction_that_fails_leaves_nothing(store):
    before = store.ledger.events.last_seq()

    def half_done():
        with store.ledger.transaction():
            post(store, "unsent", deliver=False)
            raise KeyError

    with pytest.raises(KeyError):
        half_done()
    assert (store.ledger.events.last_seq(), store.inboxes.peek("bo")) == (before, [])


def test_a_change_that_raises_changes_nothing(store):
    added = add_task(store)
    with pytest.raises(ZeroDivisionError):
        store.tasks.update(added.id, lambda current: 1 / 0)
    assert store.tasks.get(added.id) == added


def test_a_task_change_commits_its_events_and_mail_with_it(store):
    message = envelope.compose("ada", "bo", "yours", timestamp="now")
    added = add_task(store)
    store.tasks.update(added.id, lambda t: Change(t.replace(result="42"), [EVENT], [message]))
    assert store.tasks.get(added.id).result == "42"
    assert [event.type for event in store.ledger.events.after()][-2:] == ["notice", "message"]
    assert texts(store.inboxes.peek("bo")) == ["yours"]


def test_ids_are_in_numeric_order_and_never_reused(store):
    ids = [add_task(store).id for _ in range(11)]
    store.tasks.update("11", lambda t: Change(t.replace(state=State.DELETED)))
    assert store.tasks.update("11", Change) is None
    assert add_task(store).id == "12"
    assert list(store.tasks.all()) == [*ids[:10], "12"]
    assert store.tasks.count() == 11


def test_another_process_s_change_is_seen_at_once(backend, store):
    added = add_task(store)
    for owner in ("aa", "bb", "cc"):
        backend.open("crew").tasks.update(added.id, lambda t, o=owner: Change(t.replace(owner=o)))
        assert store.tasks.all()[added.id].owner == owner


def test_no_update_is_lost_among_processes(backend, store):
    counter = add_task(store)

    def work(number):
        own = backend.open("crew")
        for step in range(10):
            own.tasks.update(counter.id, lambda t: Change(t.replace(attempts=t.attempts + 1)))
            add_task(own)
            name = f"m{number}-{step}"
            own.roster.update(lambda r, n=name: (r.with_member(n, role="r", cwd="/", now=0), []))

    waits = [faults.in_child(lambda n=number: work(n)) for number in range(4)]
    assert [wait() for wait in waits] == [0] * 4
    assert store.tasks.get(counter.id).attempts == 40
    assert len(store.tasks.all()) == len(store.roster.read().members) == 41


def test_one_process_has_a_lock_until_it_dies(backend, store):
    with store.locks.take("run"):
        assert backend.locks("crew").is_taken("run")
        assert backend.locks("crew").take("run") is None

    def die_with_the_lock():
        with store.locks.take("run"):
            faults.kill("")

    assert faults.in_child(die_with_the_lock)() == faults.KILLED
    until(lambda: not store.locks.is_taken("run"), 5)  # a server needs a moment to notice
