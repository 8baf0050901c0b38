"""What a route has to get right, and the table of what each one takes."""
