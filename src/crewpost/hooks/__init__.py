"""The hooks that join a person's own agent session to its team."""
