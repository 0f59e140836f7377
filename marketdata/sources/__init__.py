"""The sources of prices that a protocol can name."""
