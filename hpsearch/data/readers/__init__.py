"""A reader turns a file of its format into a `Table`, and `fields.py` chooses what the columns mean.

A new reader is a module in `sequences/` or `tables/`, and a row in that folder's `__init__.py`.
"""
