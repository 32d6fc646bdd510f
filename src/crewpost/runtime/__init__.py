"""The supervisor: it keeps a team's members alive and fed, and owns every process it starts."""
