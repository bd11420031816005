"""Checks the transforms against the libraries that they come from."""
