"""The records, payloads and rules of a team, as values. Nothing here does I/O."""
