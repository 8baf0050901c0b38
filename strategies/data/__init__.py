"""A case as plain data: its parts, its features, its validity and its stored form."""
