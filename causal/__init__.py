"""Why tests fail: causes, their effects, failure modes and fixes."""
