"""A team's log."""
