"""How much each variable bears on a verdict."""
