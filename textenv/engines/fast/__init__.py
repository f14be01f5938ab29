"""The engine that writes the text in Python."""
