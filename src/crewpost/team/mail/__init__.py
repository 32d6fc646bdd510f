"""Sending and reading mail, its receipts, and its escalation."""
