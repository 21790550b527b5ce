"""The one loop that runs tests, and where it runs them."""
