"""What a campaign and a check have in common: options, counts and clocks."""
