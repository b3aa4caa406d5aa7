"""Databases, through ADBC. Import it late: it needs the extra ``sql``."""
