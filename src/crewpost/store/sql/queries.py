"""Every query of the ledger. `schema` has the tables, and `query` explains the braces."""

from collections.abc import Sequence
from functools import cache

from crewpost.store.sql.query import Append, Read, Write

# Events

_EVENTS = "SELECT type, actor, ref, data, target, seq, at FROM events"

ADD_EVENT = Append(
    "INSERT INTO events (at, type, actor, ref, target, data)"
    " VALUES ({at}, {type}, {actor}, {ref}, {target}, {data})"
)
LAST_EVENT_NUMBER = Read("SELECT coalesce(max(seq), 0) FROM events")
# Messages and other events are in different indexes, and each half of the union uses one.
EVENTS_ABOUT = Read(
    _EVENTS + " WHERE ref = {ref} AND target IS NULL"
    " UNION ALL " + _EVENTS + " WHERE ref = {ref} AND target IS NOT NULL ORDER BY seq"
)
DELETE_EVENT_UNLESS_UNHANDLED = Write(
    "DELETE FROM events WHERE seq = {seq} AND NOT EXISTS"
    " (SELECT 1 FROM queue WHERE recipient = events.target AND queue.seq = events.seq)"
)

# Transcripts. SQLite uses the index `steps` only for a query that repeats the index's condition.

_MEMBERS_STEPS = (
    _EVENTS + " WHERE actor = {member}"
    " AND type IN ('task_claimed', 'member_said', 'tool_called', 'tool_returned')"
)
STEPS_OF_MEMBER = Read(
    _MEMBERS_STEPS + " AND type <> 'tool_returned' AND seq < {before}"
    " ORDER BY seq DESC LIMIT {limit}"
)
TOOL_RESULTS = Read(
    _MEMBERS_STEPS + " AND type = 'tool_returned' AND seq > {after} ORDER BY seq LIMIT 100"
)
STEPS_OF_TASK = Read(
    _EVENTS + " WHERE ref = {task} AND target IS NULL AND actor = {member}"
    " AND type IN ('member_said', 'tool_called') AND seq > {after} AND seq < {before}"
    " ORDER BY seq DESC LIMIT {limit}"
)
MILESTONES_OF_TASK = Read(
    _EVENTS + " WHERE ref = {task} AND target IS NULL AND type NOT IN"
    " ('member_said', 'tool_called', 'tool_returned', 'model_called', 'policy_ruled') ORDER BY seq"
)


@cache
def events_between(patterns: int) -> Read:
    """Its events match each of the parameters `pattern0`, `pattern1` and so on."""
    matching = _matching(patterns, ("data", "type", "actor", "ref", "target"))
    conditions = "seq > {after} AND seq <= {last}" + matching
    return Read(f"{_EVENTS} WHERE {conditions} ORDER BY seq LIMIT 1000")


@cache
def events_of_types(count: int) -> Read:
    """Its events have one of the types `type0`, `type1` and so on."""
    types = ", ".join(f"{{type{number}}}" for number in range(count))
    return Read(f"{_EVENTS} WHERE type IN ({types}) ORDER BY seq")


@cache
def messages_before(patterns: int, *, has_recipient: bool) -> Read:
    """Its messages come newest first, and match each of `pattern0`, `pattern1` and so on."""
    conditions = "seq < {before} AND type = 'message'" + _matching(patterns, ("data", "target"))
    if has_recipient:
        conditions += " AND target = {recipient}"
    return Read(f"{_EVENTS} WHERE {conditions} ORDER BY seq DESC LIMIT 100")


def _matching(patterns: int, columns: Sequence[str]) -> str:
    conditions = ""
    for number in range(patterns):
        matches = (f"{column} {{LIKE_ANY_CASE}} {{pattern{number}}}" for column in columns)
        conditions += f" AND ({' OR '.join(matches)})"
    return conditions


# Messages. Each is an event, and also has a row in `queue` until it is handled.

ADD_MESSAGE = Append(
    "INSERT INTO events (at, type, actor, ref, target, data)"
    " VALUES ({at}, 'message', {sender}, {id}, {recipient}, {entry}) ON CONFLICT DO NOTHING"
)
HAS_MESSAGE = Read("SELECT 1 FROM events WHERE ref = {id} AND target = {recipient}")
HAS_ANY_MESSAGE = Read("SELECT 1 FROM events WHERE target = {recipient} LIMIT 1")
MARK_UNSENT = Write("UPDATE events SET type = 'message_unsent' WHERE seq = {seq}")
NEXT_RECEIPT = Read(
    _EVENTS + " WHERE seq > {after}"
    " AND type IN ('mail_taken', 'mail_handled', 'mail_collected', 'mail_archived')"
    " AND data {LIKE_ANY_CASE} {pattern} ORDER BY seq LIMIT 1"
)

# The queue of unhandled messages. The column `placed` says that a message is in its inbox.

ENQUEUE = Append(
    "INSERT INTO queue (recipient, seq, id, placed, taken)"
    " SELECT target, seq, ref, {delivered}, 0 FROM events WHERE ref = {id} AND target = {recipient}"
)
QUEUE_OF = Read("SELECT id, seq, placed, taken FROM queue WHERE recipient = {recipient}")
QUEUE_LENGTHS = Read("SELECT recipient, count(*) FROM queue GROUP BY recipient")
IS_NEVER_TAKEN = Read(
    "SELECT 1 FROM queue WHERE recipient = {recipient} AND seq = {seq} AND taken = 0"
)
UNHANDLED_ENTRIES = Read(
    "SELECT seq, ref, data FROM events"
    " WHERE seq IN (SELECT seq FROM queue WHERE recipient = {recipient}) ORDER BY seq"
)
# The subquery keeps the planner on the small index of undelivered messages.
OUTBOX_ENTRIES = Read(
    "SELECT seq, ref, data FROM events"
    " WHERE seq IN (SELECT seq FROM queue WHERE recipient = {recipient} AND placed = 0)"
    " ORDER BY seq"
)
OUTBOX_RECIPIENTS = Read("SELECT DISTINCT recipient FROM queue WHERE placed = 0")
RETURN_ALL_TO_OUTBOX = Write("UPDATE queue SET placed = 0")

_IN_RANGE = " WHERE recipient = {recipient} AND seq BETWEEN {first} AND {last}"

MARK_DELIVERED = Write("UPDATE queue SET placed = 1" + _IN_RANGE)
RETURN_TO_OUTBOX = Write("UPDATE queue SET placed = 0" + _IN_RANGE)
MARK_TAKEN = Write("UPDATE queue SET taken = 1" + _IN_RANGE)
DEQUEUE = Write("DELETE FROM queue" + _IN_RANGE)

# Tasks

PUT_TASK = Write(
    "INSERT INTO tasks (id, record, fields) VALUES ({id}, {record}, {fields})"
    " ON CONFLICT (id) DO UPDATE SET record = excluded.record, fields = excluded.fields"
)
TASK = Read("SELECT id, record, fields FROM tasks WHERE id = {id}")
ALL_TASKS = Read("SELECT id, record, fields FROM tasks")
TASK_FIELDS_IN_RANGE = Read("SELECT id, fields FROM tasks WHERE id BETWEEN {first} AND {last}")
TASK_IDS = Read("SELECT id FROM tasks ORDER BY id")
LAST_TASK_ID = Read("SELECT coalesce(max(id), 0) FROM tasks")

# Attempts and checks

PUT_ATTEMPT = Write(
    "INSERT INTO attempts (task, number, data) VALUES ({task}, {number}, {data})"
    " ON CONFLICT (task, number) DO UPDATE SET data = excluded.data"
)
ATTEMPT = Read("SELECT data FROM attempts WHERE task = {task} AND number = {number}")
ATTEMPTS_OF_TASK = Read("SELECT data FROM attempts WHERE task = {task} ORDER BY number")
ALL_ATTEMPTS = Read("SELECT data FROM attempts ORDER BY task, number")

ADD_CHECK = Write("INSERT INTO checks (id, at, data) VALUES ({id}, {at}, {data})")
CHECK = Read("SELECT data FROM checks WHERE id = {id}")
CHECK_IDS_BEFORE = Read("SELECT id FROM checks WHERE at < {before}")
DELETE_CHECK = Write("DELETE FROM checks WHERE id = {id}")

# Requests. The column `ending` holds the decision.

_REQUESTS = "SELECT id, asker, payload, opened, deadline, ending FROM requests"

ADD_REQUEST = Write(
    "INSERT INTO requests (id, asker, payload, opened, deadline)"
    " VALUES ({id}, {asker}, {payload}, {opened}, {deadline}) ON CONFLICT DO NOTHING RETURNING id"
)
REQUEST = Read(_REQUESTS + " WHERE id = {id}")
OPEN_REQUESTS = Read(_REQUESTS + " WHERE ending IS NULL ORDER BY opened")
LATEST_DECIDED_REQUESTS = Read(
    _REQUESTS + " WHERE ending IS NOT NULL ORDER BY opened DESC LIMIT {limit}"
)
DECIDE_REQUEST = Write(
    "UPDATE requests SET ending = {decision} WHERE id = {id} AND ending IS NULL RETURNING id"
)
REPLACE_DECIDED_PAYLOADS = Write(
    "UPDATE requests SET payload = {payload}"
    " WHERE ending IS NOT NULL AND opened < {before} AND payload LIKE {pattern}"
)

# Named records, which are in the table `facts`

PUT_RECORD = Write(
    "INSERT INTO facts (kind, name, data) VALUES ({kind}, {name}, {data})"
    " ON CONFLICT (kind, name) DO UPDATE SET data = excluded.data"
)
RECORD = Read("SELECT data FROM facts WHERE kind = {kind} AND name = {name}")
RECORDS_OF_KIND = Read("SELECT name, data FROM facts WHERE kind = {kind}")
RECORDS_OF_TWO_KINDS = Read(
    "SELECT kind, data FROM facts WHERE name = {name} AND kind IN ({first}, {second})"
)
DELETE_RECORD = Write("DELETE FROM facts WHERE kind = {kind} AND name = {name}")

# Whole tables, for export and import

EVENT_ROWS_AFTER = Read(
    "SELECT seq, at, type, actor, ref, target, data FROM events"
    " WHERE seq > {after} ORDER BY seq LIMIT 1000"
)


def all_rows(table: str, columns: Sequence[str]) -> Read:
    return Read(f"SELECT {', '.join(columns)} FROM {table}")


def add_row(table: str, columns: Sequence[str]) -> Write:
    parameters = ", ".join("{" + column + "}" for column in columns)
    return Write(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({parameters})")
