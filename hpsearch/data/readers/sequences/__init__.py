"""These readers take formats in which a record is a header and a sequence."""
