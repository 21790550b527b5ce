"""The built-in driving simulator.

The physics (`stepping`, and all that it imports) is written once, for world `i` of
a block of worlds (`layout`). `cpu` compiles it to vector instructions, and `cuda` to GPU threads. A scene
(`driving`, `encounters`) turns scenarios into worlds, and `batches` runs them.
"""
