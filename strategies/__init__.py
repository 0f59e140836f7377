"""From the past to predictions, and from predictions to target tapes."""
