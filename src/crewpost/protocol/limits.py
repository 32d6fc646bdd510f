"""Sizes past which input is refused. All lie well above real use."""

MIB = 1 << 20

MESSAGE_BYTES = MIB
FILE_BYTES = 256 * MIB
LINE_BYTES = 64 * MIB
NESTING = 100
MEMBERS = 1_000
TASKS = 100_000
NAME_LENGTH = 64
NOTES = 100
NOTE_LENGTH = 1_000
