"""Sizes past which input is refused. All lie well above real use."""

MIB = 1 << 20

MESSAGE_BYTES = MIB
FILE_BYTES = 256 * MIB
NOTICE_BYTES = 16 * MIB
"""Past so many bytes of idle notices in one inbox file, the oldest move to the ledger."""
LINE_BYTES = 64 * MIB
NESTING = 100
MEMBERS = 1_000
TASKS = 100_000
CANDIDATES = 10
BACKLOG_LENGTH = 32_000_000
"""Characters of a backlog's file."""
BACKLOG_LINKS = 500_000
"""Dependencies among all the items of one backlog."""
PROXY_HEAD_BYTES = 64 * 1024
"""The request line and the headers of one request to a sandbox's proxy."""
NAME_LENGTH = 64
NOTES = 100
NOTE_LENGTH = 1_000
STEP_LENGTH = 32_000
"""Characters of one thing that an agent says, or of one tool's input or result."""
TRANSCRIPT_LENGTH = 8_000_000
"""Characters of all such steps of one attempt."""
CHECK_OUTPUT_BYTES = 4 * MIB
