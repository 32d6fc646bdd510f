"""Private folders for members and checks, and the way from their files to a commit."""
