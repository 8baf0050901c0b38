"""PyTorch: its builder, its exporters, its runtime and the loader of users' modules."""
