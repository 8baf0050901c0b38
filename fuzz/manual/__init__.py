"""The reference pages under docs/reference/, which `make docs` generates from the code."""
