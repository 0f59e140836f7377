"""From accounts to tests and result tables."""

FILES_VERSION = 2
"""The version of the set of notes, tapes and series that a run stores. It is raised whenever a change alters it."""
