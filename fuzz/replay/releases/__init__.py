"""A finding, or a whole corpus, across releases of a runtime."""
