"""A bundle's contents, and its form as a BagIt bag."""
