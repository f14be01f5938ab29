"""The three ways to play a game, which agree step for step."""
