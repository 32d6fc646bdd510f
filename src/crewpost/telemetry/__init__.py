"""A team's log for monitoring systems."""
