"""Databases. Import it late: it needs the extra ``sql``."""
