"""The ledger's schema and queries, which all databases share, and the SQLite driver."""
