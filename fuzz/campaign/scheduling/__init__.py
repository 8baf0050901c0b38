"""Which work each lane gets next: cases to draw, or a failure to shrink."""
