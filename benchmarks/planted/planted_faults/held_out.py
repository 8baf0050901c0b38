"""Faults that were written after the fuzzer was last tuned, and that nothing was tuned on."""
