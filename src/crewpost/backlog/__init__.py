"""Backlogs: work that is written down elsewhere, and that becomes tasks on a board.

`files.read` and `issues.read` make a `Backlog` of any format, and `importing` brings a board in
line with it.
"""
