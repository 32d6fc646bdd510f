"""What crewpost needs of the operating system. It knows nothing of teams."""
