"""A live study's decisions: which were owed, what became of each, and the tapes that its commitments give."""
