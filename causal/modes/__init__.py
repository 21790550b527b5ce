"""Failure modes: which marked tests belong together, and a short rule for each group."""

from .failures import FailureMode, failure_modes
from .finder import extent_of, find_modes, split_into_modes
from .rules import Clause, Mode

__all__ = ["Clause", "FailureMode", "Mode", "extent_of", "failure_modes", "find_modes", "split_into_modes"]
