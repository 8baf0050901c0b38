"""Metamorphic oracles: a route runs the script again in another way, and must agree with itself.

Each is one file with one `Relation`, and a line in `relations.py`. A file's plain functions are
pasted into programs, under the rules in `runtimes/__init__.py`.
"""
