"""The events in a team's log: one type for each thing that can happen."""
