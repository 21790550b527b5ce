"""What shows a run: its trace as a film, the film as a GIF, and the clips that a page plays."""
