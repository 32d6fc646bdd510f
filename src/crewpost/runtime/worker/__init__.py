"""One member's life in a run."""
