"""Checks a stranger's bundle with nothing else at hand. No code in it is ever run."""
