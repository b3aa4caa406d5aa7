"""Results as tables in a database. Import it late: it needs the extra ``sql``."""
