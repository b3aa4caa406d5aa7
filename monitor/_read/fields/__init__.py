"""From rows to checked fields, as a plan or a config says."""
