"""Windows as JSON, metrics, tables and pages."""
