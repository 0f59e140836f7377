"""From providers and files to a panel."""
