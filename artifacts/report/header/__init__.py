"""The report's first screen: three cards that sum the study up, and the cautions below them."""
