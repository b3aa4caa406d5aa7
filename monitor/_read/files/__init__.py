"""From bytes and tables to rows, whose values have no meaning yet."""
