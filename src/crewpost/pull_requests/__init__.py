"""Puts a team's work into a pull request, and turns what comes back into tasks."""
