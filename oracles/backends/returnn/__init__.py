"""RETURNN, and pytorch-to-returnn."""
