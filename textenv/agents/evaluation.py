from textenv.judging.evaluation import DEFAULT_EPISODES, MAX_EPISODES, readable  # noqa: F401
