"""Testing image classifiers: reading images and models, and the `images` commands."""
