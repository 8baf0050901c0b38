"""Deciding on findings, and improving their entries."""
