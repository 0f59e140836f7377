"""`prereg develop` and `prereg trials`: trying ideas on the development window, and choosing among them."""
