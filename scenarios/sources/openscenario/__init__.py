"""OpenSCENARIO 1.x: a variation file as a space, and each of its tests as a scenario file."""

from .reader import read

__all__ = ["read"]
