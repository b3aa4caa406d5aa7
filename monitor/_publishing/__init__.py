"""A published period as a folder of files, and the check that an auditor makes of it."""
