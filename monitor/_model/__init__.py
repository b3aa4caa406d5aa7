"""The fitted methods, and the file that holds them."""
