"""Runs a bundle again from the auditor's prices. Every tolerance is set here, where an author cannot reach it."""
