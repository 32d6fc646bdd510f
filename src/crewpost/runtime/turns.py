"""One attempt at a task, or one turn on mail alone."""

from collections.abc import Mapping
from contextlib import suppress

from crewpost.backends import oneshot
from crewpost.backends.base import Backend, Turn, TurnFailed
from crewpost.errors import BadInput, NotFound
from crewpost.protocol import names
from crewpost.protocol.envelope import TEXT
from crewpost.protocol.task import Task
from crewpost.runtime.desk import Desk
from crewpost.store.contract import Delivery
from crewpost.team.board import excerpt
from crewpost.team.mail import Draft


async def attempt(backend: Backend, desk: Desk, task: Task, mail: Delivery) -> str:
    """Returns the result, or raises TurnFailed. Silence is never success."""
    desk.declared = None
    text = await backend.turn(Turn(task, desk.team.tasks.inputs(task), mail.messages))
    desk.team.mail.acknowledge(desk.name, mail)
    if not backend.is_model:
        return text
    if desk.declared is None:
        text = await backend.turn(Turn(task, {}, [], reminder=True)) or text
    if desk.declared is None:
        last = f" Its last words: {text}" if text else ""
        raise TurnFailed(f"{desk.name} stopped twice without calling finish_task.{last}")
    outcome, reason = desk.declared
    if outcome != "done":
        raise TurnFailed("\n".join(filter(None, [reason, text])) or f"{desk.name} gave up.")
    return text


async def check(desk: Desk, command: str, folder: str, environment: Mapping[str, str]) -> None:
    try:
        await oneshot.run(desk, ["/bin/sh", "-c", command], folder, environment, b"")
    except TurnFailed as failure:
        raise TurnFailed(f"The check `{command}` {failure}") from None


async def answer_mail(backend: Backend, desk: Desk, mail: Delivery) -> None:
    text = await backend.turn(Turn(None, {}, mail.messages))
    if backend.is_model:
        # A model writes to its teammates itself. Relaying every last word would never end.
        desk.tell_lead(result=text)
        senders = {message.sender for message in mail.messages} & {names.HUMAN}
    else:
        senders = {message.sender for message in mail.messages if message.kind == TEXT}
    if text.strip():
        for sender in sorted(senders - {desk.name}):
            _reply(desk, sender, text, key=f"reply:{mail.rows[-1]}")
    desk.team.mail.acknowledge(desk.name, mail)


def _reply(desk: Desk, to: str, text: str, key: str) -> None:
    # The key makes the reply harmless to repeat, should we die before the mail is acknowledged.
    try:
        desk.team.mail.send(desk.name, [Draft(to, text, key)])
    except NotFound:
        desk.tell_lead(result=f"[to {to}, who is not a member] {text}")
    except BadInput:
        desk.report("member_said", text=text)
        cut = f"{excerpt(text)}\nThe whole reply is in `crewpost log`."
        with suppress(BadInput):
            desk.team.mail.send(desk.name, [Draft(to, cut, key)])
