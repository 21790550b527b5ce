"""The `pylot` backend."""
