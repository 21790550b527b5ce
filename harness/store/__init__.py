"""One SQLite file per output folder: every ask, try and result."""
