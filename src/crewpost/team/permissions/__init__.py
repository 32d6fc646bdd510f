"""What agents may do, and their requests for more."""
