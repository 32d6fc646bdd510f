"""The `crewpost` command: parse, call one operation, render."""
