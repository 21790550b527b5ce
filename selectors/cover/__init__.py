"""Covering arrays: every allowed pair or triple of bins, in few tests."""
