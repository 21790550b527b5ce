"""Staging a scene in CARLA and measuring it, for the `carla` backend and inside Pylot's container alike.

This folder is copied into that container. So it keeps to Python 3.6, imports only the standard library
and `carla`, and asks before it uses what CARLA 0.9.10 lacks. Arguments to `carla` go by position.
"""
