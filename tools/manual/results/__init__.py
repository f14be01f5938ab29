"""The results pages, from the files in results/."""


def baselines(*ids: str) -> str:
    return ""
