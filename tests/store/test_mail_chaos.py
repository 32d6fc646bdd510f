"""The short form of `scripts/chaos-mail`, and proof that its checker can fail."""

import signal

import pytest

from crewpost.store import locks
from support import history
from support.mail_chaos import Chaos


@pytest.fixture(autouse=True)
def _no_syncs(monkeypatch):
    monkeypatch.setenv("CREWPOST_DURABILITY", "process")


def kinds_of_fault(chaos, **size):
    return {fault.partition(":")[0] for fault in history.broken_promises(chaos.run(**size))}


def test_p1_p3_p4_p6_hold_under_kills_and_pauses_that_outlast_a_lock():
    notes = Chaos(seed=1).run(operations=10_000, kills=100, long_pauses=2)
    assert list(history.broken_promises(notes)) == []


def test_the_checker_finds_loss_and_double_owners_without_the_locks(monkeypatch):
    monkeypatch.setattr(locks.NativeLock, "_try", lambda _: True)
    monkeypatch.setattr(locks.NativeLock, "__exit__", lambda *_: None)
    monkeypatch.setattr("crewpost.system.posix.try_lock", lambda *_, shared=False: True)
    monkeypatch.setattr("support.native.assert_valid", lambda: None)
    found = kinds_of_fault(Chaos(seed=2), operations=10_000, kills=10, long_pauses=0)
    assert found >= {"lost", "double owner"}


def test_the_checker_finds_loss_if_mail_is_acknowledged_before_it_is_handled():
    class Hasty(Chaos):
        def _read_once(self, member, timeout):
            with member.receive(timeout) as messages:
                pass
            if messages and timeout and member.name == "r0":
                signal.pause()  # so that its kill is sure to come between the two
            self._handle(member, messages)
            return messages

    found = kinds_of_fault(Hasty(seed=3), operations=2_000, kills=10, long_pauses=0)
    # What it dropped may come back as a repeat, and is then handled after later mail.
    assert found - {"out of order"} == {"lost"}
