"""Events as sentences."""

from crewpost.model import jsontext
from crewpost.model.jsontext import Record

# The parts after the first are left out when their field is empty.
_SENTENCES = {
    "message": ("{from} -> {to}: {text}",),
    "message_unsent": ("{from} -> {to}, not sent because the inbox could not be written: {text}",),
    "mail_taken": ("{actor} was handed {count}",),
    "mail_handled": ("{actor} handled {count}",),
    "mail_shelved": ("{count} moved unread from the inbox of {actor} to the history",),
    "mail_collected": ("{count} left the inbox of {actor}, taken by another reader",),
    "mail_acknowledged": ("{actor} acknowledged the message",),
    "mail_escalated": ("The message was not acted on in time, so it went to {to}",),
    "session_started": ("{actor} is an agent session, in process {pid}",),
    "session_ended": ("The session of {actor} ended",),
    "team_resumed": ("The team was resumed", " for the session {session}"),
    "payload_refused": ("A {kind} from {actor} to {to} was ignored: {reason}",),
    "task_added": ("{actor} added #{id} {subject}",),
    "task_edited": ("{actor} edited #{id} {subject}",),
    "task_assigned": ("{actor} assigned #{id} {subject} to {owner}",),
    "task_claimed": ("{actor} started #{id} {subject}",),
    "task_renewed": ("{actor} renewed its claim on #{id} {subject}",),
    "task_released": ("#{id} {subject} is back on the board", ": {reason}"),
    "task_completed": ("{actor} completed #{id} {subject}", ": {result}"),
    "task_attempt_failed": ("{actor} failed attempt {attempts} at #{id} {subject}: {reason}",),
    "task_failed": ("{actor} failed #{id} {subject}: {reason}",),
    "task_passed": ("{actor} passed #{id} {subject} to {to}", ". {reason}"),
    "task_reviewed": ("{actor} reviewed #{id} and {review}",),
    "task_merged": ("#{id} was merged into {branch} as {commit:.10}",),
    "note_added": ("{actor} added note {note}: {text}",),
    "note_removed": ("{actor} removed note {note}",),
    "task_retried": ("{actor} reopened #{id} {subject}",),
    "task_deleted": ("{actor} deleted #{id} {subject}",),
    "result_discarded": ("{actor} finished #{id} too late. {reason}", " Its result: {result}"),
    "request_opened": ("{actor} asks ({id}) {subject}",),
    "request_ended": ("The request of {asker} ({id}): {outcome}, by {actor}", ". {reason}"),
    "policy_ruled": ("{actor}: {outcome} by the rule {rule}: {tool} {on}",),
    "member_joined": ("{actor} joined",),
    "member_left": ("{actor} left",),
    "member_state": ("{actor}: {state}", ". {detail}"),
    "member_said": ("{actor}: {text}",),
    "member_retrying": ("{actor} is retrying its model: {reason}",),
    "tool_called": ("{actor} calls {tool}", " {on}"),
    "turn_failed": ("{actor} failed on its mail: {reason}",),
    "usage": ("{actor} used {input_tokens} tokens in and {output_tokens} out",),
    "file_salvaged": ("{file} was damaged. Its bytes are kept in {copy}",),
    "team_created": ("The team {team} was created",),
    "team_imported": ("The team {team} was imported",),
    "history_trimmed": ("Finished history from before {to} was deleted",),
    "member_stalled": ("{actor} is stalled. {reason}",),
    "ignored_files_kept": (
        "#{id} made files that git ignores, now in {folder}: {files}",
        ". Too large to keep: {dropped}",
    ),
    "team_deleted": ("The team was deleted",),
    "run_started": ("Running {team}", " from {file}"),
    "shutdown_requested": ("{actor} asks {member} to shut down ({id})",),
    "shutdown_ended": ("{actor} {verdict} the request to shut down", ". {reason}"),
    "turn_started": ("{actor} begins a turn",),
    "turn_interrupted": ("{actor} was interrupted",),
    "mode_set": ("{actor} is now in the mode {mode}",),
    "rules_added": ("{actor} has a new rule: {behavior} {rules}",),
    "update_ignored": ("{actor} was sent a permission update that has no effect: {update}",),
    "event_unknown": ("{actor} sent an event that crewpost does not know: {kind}",),
    "line_ignored": ("{actor} wrote a line that could not be read: {line}",),
    "token_refused": ("A call to the team tools was refused: its token is unknown",),
    "run_ended": ("The run ended", ". {reason}"),
    "notice": ("{text}",),
}


def tell(event: Record) -> str:
    if event["type"] not in _SENTENCES:
        details = {k: v for k, v in event.items() if k not in ("seq", "time", "type", "actor")}
        return f"{event['actor']}: {event['type']} {jsontext.encode_text(details)}"
    count = len(event.get("ids", ()))
    fields = event | {
        "count": f"{count} message{'' if count == 1 else 's'}",
        "verdict": "met" if event.get("approved") else "rejected",
        "review": "approved it" if event.get("approved") else "sent it back",
        "rules": ", ".join(event.get("rules", ())),
    }
    sentence, *optional = _SENTENCES[event["type"]]
    parts = [part for part in optional if fields.get(part.partition("{")[2].partition("}")[0])]
    return "".join(part.format_map(fields) for part in (sentence, *parts))
