"""Labels, splits, fits and the scoring of predictions."""
