"""Runs a forward study while its window is open."""
