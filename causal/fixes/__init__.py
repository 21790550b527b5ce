"""The smallest changes that make a failing test pass."""
