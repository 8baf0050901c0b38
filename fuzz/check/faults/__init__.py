"""From a failure of a user's model to its entry."""
