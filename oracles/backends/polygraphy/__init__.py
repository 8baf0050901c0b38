"""Polygraphy's runners."""
