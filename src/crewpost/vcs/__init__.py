"""The user's git repository, and the branches that a team keeps in it."""
