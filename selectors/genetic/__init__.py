"""The generators that breed tests."""
