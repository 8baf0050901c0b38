"""What a case should return, in float64, and how far a correct runtime may stray."""
