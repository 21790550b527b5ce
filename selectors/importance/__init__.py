"""Importance sampling: tests that seek failures out, each with a weight that undoes the seeking."""
