"""The engine that runs the compiled game in a Z-machine."""
