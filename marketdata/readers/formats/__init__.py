"""Turns a file's bytes into grids of cells. Each format has a module, and `registry.py` lists them."""
