"""The append-only record of a study, and what follows from it."""
