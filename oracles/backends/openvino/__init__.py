"""OpenVINO: its builder, its passes, its runtime and the loader of its IR."""
