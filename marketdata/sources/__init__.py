"""The sources of prices that a protocol can name. `interface.py` says what each must provide."""
