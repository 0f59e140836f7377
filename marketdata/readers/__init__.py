"""Reads tables as people save them: prices, tapes and membership."""
