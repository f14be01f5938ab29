"""Optimal plans: the programme builder, `solve`, and heuristic policies."""
