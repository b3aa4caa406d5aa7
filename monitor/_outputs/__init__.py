"""Everything that is made from figures and snapshots: JSON, tables, metrics, pages and words."""
