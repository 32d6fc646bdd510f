"""The task board: its tasks, their claims and their attempts."""
