"""The user's catalogue and safety files."""
