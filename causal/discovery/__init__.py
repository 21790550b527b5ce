"""Which variables cause an outcome, as a graph."""
