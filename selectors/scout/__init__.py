"""The parts of `scout`."""
