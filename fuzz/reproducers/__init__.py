"""Standalone scripts for findings."""
