"""The `hairpin` command."""
