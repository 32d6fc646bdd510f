"""Repair, backup and retention."""
