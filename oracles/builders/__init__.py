"""Builders write a case as source code for one framework."""
