"""The blocks of a model, one module for each kind."""
