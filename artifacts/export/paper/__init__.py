"""The tables that a paper prints. `catalog.py` lists them, and `table.py` typesets them."""
