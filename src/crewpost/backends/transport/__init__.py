"""Starting a member's program, and talking to it."""
