"""Statistics from arrays: performance metrics, the bootstrap, significance tests and corrections for many tests."""
