"""A generator and a backend for Hairpin, which finds them by the entry points in pyproject.toml."""
