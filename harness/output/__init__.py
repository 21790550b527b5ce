"""What is shown or written for people and for other tools."""
