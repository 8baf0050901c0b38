"""Keras: its builder, its converters, and a runtime for each of its backends."""
