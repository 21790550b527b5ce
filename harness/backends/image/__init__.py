"""Images and the model under test, and the `image:` backend."""
