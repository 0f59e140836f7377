"""Metrics, the bootstrap and statistical tests."""
