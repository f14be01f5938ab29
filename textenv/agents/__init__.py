"""Agents that read a game's text and score its admissible commands."""
