"""Learners that use each batch once."""
