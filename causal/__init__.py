"""Discovery of causes, and structural models that answer do-queries."""
