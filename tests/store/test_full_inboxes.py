"""An inbox file that nobody reads, with the limits scaled down."""

import pytest

from crewpost.errors import StoreError
from crewpost.model import limits, payloads
from crewpost.team.mail import reading
from crewpost.team.mail.mailbox import Draft
from support import native

FILE_BYTES = 400_000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", FILE_BYTES)
    monkeypatch.setattr(limits, "NOTICE_BYTES", FILE_BYTES // 4)


def report(team, number):
    """As a run does it when an attempt ends."""
    notice = payloads.build("idle_notification", completed_task_id=number, result="x" * 10_000)
    team.mail.post(letter := team.mail.compose("ada", "team-lead", notice))
    team.mail.flush_outbox()
    return letter.id


def wedge(team, monkeypatch):
    """Leaves the inbox as 0.1.0 did: full, and with a report that does not fit."""
    with monkeypatch.context() as patch:
        patch.setattr(limits, "NOTICE_BYTES", 10**9)
        for number in range(100):
            try:
                report(team, number)
            except StoreError:
                return number + 1
    raise AssertionError("The inbox did not fill up.")


def read(team, **options):
    with reading.read(team.mail, "team-lead", "team-lead", reading.Query(**options)) as messages:
        return messages


def reported(messages):
    return [m.payload.fields["completed_task_id"] for m in messages if m.payload]


def test_old_reports_move_to_the_history_and_other_mail_stays(team, ada):
    ada.send("team-lead", "Please read this.")
    first, *_ = [report(team, number) for number in range(100)]
    assert native.inbox("team-lead").stat().st_size < FILE_BYTES // 2
    native.assert_valid()
    receipt = team.receipts.of(first)
    assert (receipt.stage, "moved unread" in receipt.story) == ("queued", True)
    unread = read(team)
    assert unread[0].text == "Please read this."
    assert "crewpost read team-lead --all" in unread[1].text
    assert reported(unread) == list(range(reported(unread)[0], 100))
    assert sorted(reported(read(team, everything=True))) == list(range(100))
    assert team.store.ledger.mail.queue_lengths() == {}


def test_a_wedged_inbox_takes_mail_again_at_the_next_delivery(team, ada, monkeypatch):
    count = wedge(team, monkeypatch)
    team.mail.flush_outbox()
    ada.send("team-lead", "x" * 50_000)
    assert sorted(reported(read(team, everything=True))) == list(range(count))


def test_a_wedged_inbox_can_be_read_in_full_and_in_order(team, ada, monkeypatch):
    count = wedge(team, monkeypatch)
    assert reported(read(team) + read(team)) == list(range(count))
    assert read(team) == []


def test_more_mail_than_a_file_holds_can_be_read(team, ada):
    drafts = [Draft("team-lead", f"{n} {'x' * 10_000}", key=str(n)) for n in range(60)]
    with pytest.raises(StoreError, match="over the limit"):
        team.mail.send("ada", drafts)
    assert [message.text for message in read(team)] == [draft.text for draft in drafts]
    ada.send("team-lead", "There is room again.")
    assert [message.text for message in read(team)] == ["There is room again."]
