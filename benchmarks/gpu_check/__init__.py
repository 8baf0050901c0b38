"""All that needs a GPU, in one command: `make gpu-check [EMULATE=1]`."""
