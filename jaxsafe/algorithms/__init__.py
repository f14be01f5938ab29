"""Learners and their parts: pure functions, with no files and no printing."""
