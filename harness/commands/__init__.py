"""One typed call per command."""
