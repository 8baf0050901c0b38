"""Faulty models, one of which may explain a wrong value."""
