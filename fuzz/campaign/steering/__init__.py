"""What each case is drawn towards, and away from."""
