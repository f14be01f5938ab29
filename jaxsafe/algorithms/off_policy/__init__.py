"""Learners that replay past batches."""
