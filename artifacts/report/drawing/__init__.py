"""Draws figures as plain SVG: a canvas, its axes, and one module for each kind of chart."""
