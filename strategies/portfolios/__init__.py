"""Turns scores into target weights."""
