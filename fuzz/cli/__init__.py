"""The command line. `main.py` lists the commands, and the file that each is in."""
