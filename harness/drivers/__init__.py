"""Who drives the ego, on the backends that take a driver."""
