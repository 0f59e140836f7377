"""Computes the hypothesis tests that a protocol registers: `registry` has each test, and `findings` runs them."""
