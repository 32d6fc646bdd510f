"""The local store: Claude Code's own files under its locks, and a SQLite ledger beside them."""
