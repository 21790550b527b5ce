"""The `carla://HOST:PORT` backend."""
