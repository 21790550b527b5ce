"""Surviving a rig that crashes, hangs and leaks: written once, for every backend that starts a process."""
