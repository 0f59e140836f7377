"""From results to tables, bundle, report and audit."""
