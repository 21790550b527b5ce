"""Sessions, comparisons and replays: the command line as typed Python calls."""
