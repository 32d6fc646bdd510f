"""The ledger's tables and queries, and the SQLite driver."""
