"""Working out what a user's model takes and returns."""
