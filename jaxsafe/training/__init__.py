"""Training runs and grids of them, on one host or several, with their logs."""
