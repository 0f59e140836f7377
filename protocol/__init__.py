"""What was promised: models, schema, lock, ledger, amendments and errors."""
