"""Child processes that may crash, hang and leak."""
