"""The pages that people read: the report, its figures and the bundle's README."""
