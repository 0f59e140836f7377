"""The figures and tables that make up one strategy's tear sheet."""
