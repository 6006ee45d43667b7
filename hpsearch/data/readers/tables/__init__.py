"""These readers take formats in which a record is a row of columns."""
