"""The session loop, its clocks and its store."""
