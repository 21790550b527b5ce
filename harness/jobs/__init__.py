"""One typed call per command. Only jobs join the engine to a backend."""
