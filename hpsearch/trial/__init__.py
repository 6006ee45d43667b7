"""This package runs in a trial's process, which talks to its worker and never to the database."""
