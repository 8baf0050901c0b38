"""Cases near a given one, and shrinking."""
