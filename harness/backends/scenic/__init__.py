"""Scenic programs. `backend` and `measures` run in Hairpin, and the other files in Scenic's own interpreter."""
