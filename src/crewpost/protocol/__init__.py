"""Claude Code's team records and payloads as values. Nothing here does I/O."""
