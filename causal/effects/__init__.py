"""How much each variable changes an outcome."""
