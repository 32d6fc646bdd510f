"""Team files: their schema, and the members and tasks that they describe."""
