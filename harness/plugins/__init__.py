"""Finding what the user names: a built-in, a plug-in, their own code, or a variant in the config file."""
