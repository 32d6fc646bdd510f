"""What a team has done, for the user to judge: the report, and the diffs of its tasks."""
