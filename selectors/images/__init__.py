"""Methods that choose which unlabelled images to label. They see arrays, never files or models."""
