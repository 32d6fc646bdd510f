"""One live page for a team."""
