"""Turns scores into target weights: a selection picks the names, and a weighting sizes them."""
