"""This package shows a study as progress, status, tables, the dashboard and the HTML report."""
