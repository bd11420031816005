"""Times Ladle beside other data loaders. `compare.py` is the entry point."""
