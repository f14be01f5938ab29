"""Generating games: a catalogue and safety files in, a game that is proven sound out."""
