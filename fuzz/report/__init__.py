"""Findings and runs for people to read: in the terminal, in Markdown and as a page."""
