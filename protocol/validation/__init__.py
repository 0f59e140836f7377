"""Rules that span a protocol's sections. They apply at a freeze, and to what an amendment changes."""
