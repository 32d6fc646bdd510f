"""The chaos run of the whole workflow: a team works through a backlog while everything goes wrong.

`backlog` makes the tasks, `programs` do and check them, `witness` and `user` keep their own account
of what happened, `night` runs and kills crewpost, and `promises` judges the outcome.
"""
