"""The hypothesis tests that a protocol can register."""
