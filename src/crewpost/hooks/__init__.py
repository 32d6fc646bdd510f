"""The hooks that join a user's own agent session to its team."""
