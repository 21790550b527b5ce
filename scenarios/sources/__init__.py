"""The kinds of file that a space can come from."""
