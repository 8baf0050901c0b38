"""`seqfuzz run`. `trial.py` shows its way from a draw to an entry."""
