"""Which members and runs are alive, and how a command reaches a run."""
