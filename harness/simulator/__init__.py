"""The built-in driving simulator.

The physics (`geometry`, `perception`, `drivers`, `motion`, `contact`, `measures`) is written once, for
world `i` of a block of worlds (`layout`). `cpu` compiles it to vector instructions, and `cuda` to GPU
threads. A scene (`rig`, `encounters`) turns scenarios into worlds, and `engine` runs them.
"""
