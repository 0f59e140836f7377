"""Evaluates expressions over a panel."""
