"""Showing a study: progress, status, tables, the dashboard and the HTML report."""
