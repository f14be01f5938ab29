"""Training runs, their folders and their plots: all of the library's input and output."""
