"""Every command of `hairpin` as a typed Python call."""

from lazy_loader import attach_stub

# __init__.pyi lists the names. Each loads on first use, so that `hairpin --help` and child processes start quickly.
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
