"""Turn the program that a worker ran into straight-line code, which makes the same calls.

A second emitter would drift from what ran. So the program's own helpers and sessions are inlined,
what is constant is worked out, and what is left unused is dropped.
"""
