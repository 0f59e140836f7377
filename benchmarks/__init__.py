"""Speed and memory, as ratios to peers and plain loops that are measured in the same run."""
