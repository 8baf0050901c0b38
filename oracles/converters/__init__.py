"""Converters turn a built model into another format, one file for each format that they read.

Their functions are pasted into programs, under the rules in `runtimes/__init__.py`. A conversion
may bind `seen` to lists of strings, which a finding keeps as remarks.
"""
