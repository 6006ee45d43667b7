"""One reader per format, each giving a `Table`, and the choice of what its columns mean."""
