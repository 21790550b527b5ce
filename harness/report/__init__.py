"""Counts, statistics, figures and the HTML report."""
