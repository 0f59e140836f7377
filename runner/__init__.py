"""The order of a study, and the Python API."""
