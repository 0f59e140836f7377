"""From a tape and prices to daily accounts."""
