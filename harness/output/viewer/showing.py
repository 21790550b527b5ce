from .clips import write_viewer as write_viewer
