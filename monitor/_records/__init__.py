"""What a record is, once it has been read."""
