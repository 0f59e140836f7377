"""Runs the user's own Python, on the past alone."""
