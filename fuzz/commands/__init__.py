"""One file for each group of commands. They import what they need late, so `--help` is quick."""
