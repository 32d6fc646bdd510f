"""What the server keeps in memory, so that showing a change costs no more for a larger team."""
