"""The `images` commands: choosing which images to label, and what their labels show."""
