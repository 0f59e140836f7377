"""From the past to predictions, and from predictions to target tapes."""

DECISIONS_VERSION = 2
"""The version of the method that turns prices into decisions. It is raised whenever a change alters a result."""
