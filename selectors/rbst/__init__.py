"""Reasoning-based software testing."""
