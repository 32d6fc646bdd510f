"""What a requested edit would do to a member's files as they are now, whichever agent asks."""
