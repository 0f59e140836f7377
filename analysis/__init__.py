"""From accounts to tests and result tables."""
