"""Who hears what a member says at the end of a turn that it took for its mail."""

from contextlib import suppress

from crewpost.errors import BadInput, NotFound
from crewpost.model import envelope, names
from crewpost.model.events.members import MemberSaid
from crewpost.model.plaintext import excerpt
from crewpost.runtime.worker.context import WorkerContext
from crewpost.runtime.worker.job import Job
from crewpost.team.mail.mailbox import Draft, TakenMail


def send(context: WorkerContext, job: Job, mail: TakenMail, text: str) -> None:
    team, is_model = context.team, context.spec.backend.is_model
    overseer = team.roster.overseer_of(context.name)
    # To Claude Code a notice is no answer, and an empty notice costs it a turn.
    is_overseer_native = team.presence.is_claude_code(overseer, team.roster)

    recipients = _askers(mail) - {context.name} if text.strip() else set()
    if is_model:
        # A model writes to its teammates itself. Relaying its every last word would never end.
        needs_relay = is_overseer_native and not job.sent_to_lead
        recipients &= {names.HUMAN, overseer} if needs_relay else {names.HUMAN}
    for recipient in sorted(recipients):
        # The key makes a repeat harmless, should the run die before the mail is marked as handled.
        _send_one(context, Draft(recipient, text, f"reply:{mail.seqs[-1]}", automatic=True), text)

    is_unheard = bool(text.strip()) and not recipients and not job.sent_to_lead
    if overseer not in recipients and (is_unheard or (is_model and not is_overseer_native)):
        context.tell_lead(result=text)


def _askers(mail: TakenMail) -> set[str]:
    chat = (message for message in mail.messages if message.kind == envelope.TEXT)
    return {message.sender for message in chat if not envelope.is_automatic(message)}


def _send_one(context: WorkerContext, reply: Draft, text: str) -> None:
    team = context.team
    try:
        team.mail.send(context.name, [reply])
    except NotFound:
        context.tell_lead(result=f"[to {reply.to}, who is not a member] {text}")
    except BadInput:
        team.history.record(MemberSaid(actor=context.name, text=text))
        cut = f"{excerpt(text)}\nThe whole reply is in `crewpost log`."
        with suppress(BadInput):
            team.mail.send(context.name, [reply._replace(text=cut)])
