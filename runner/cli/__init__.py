"""The `prereg` command line: the only code that prints or exits.

`main` is the entry point. Each command parses its options, calls the Python API and prints the result, for people or as
JSON. A command imports numerical libraries inside its function, so that `prereg verify` and `--help` start quickly.
"""
