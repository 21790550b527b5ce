"""The two backends that run in CARLA's towns: `carla://HOST:PORT` (`backend`) and `pylot`.

Both are a `TownBackend` (`town`), which turns a scenario into an order (`orders`) and what comes back into
measures (`result`). An `episode` carries the order out on a server; for Pylot, the observer in its container does.
"""
