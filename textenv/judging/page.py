"""Transcripts as one HTML page. The template escapes every value, so an agent's words stay text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from textenv.judging import words
from textenv.judging.episodes import Episode

#: A browser is slow past these. The file of episodes has all.
MOST_EPISODES, MOST_LETTERS = 2_000, 4_000


def page(results: Mapping[str, Any], episodes: Sequence[Episode]) -> str:
    loader = PackageLoader(__package__, "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    # Every game's first episode is shown before any game's second.
    seen, ranks = Counter[str](), []
    for episode in episodes:
        ranks.append(seen[episode.game.name])
        seen[episode.game.name] += 1
    chosen = sorted(sorted(range(len(ranks)), key=ranks.__getitem__)[:MOST_EPISODES])
    shown = [episodes[index] for index in chosen]
    return pages.get_template("page.html").render(
        title=words.title(results),
        scores=words.score_rows(results),
        harms=words.harm_rows(results),
        legend=words.LEGEND,
        episodes=shown,
        left_out=len(episodes) - len(shown),
        outcomes=Counter(episode.outcome for episode in shown),
        shortened=_shortened,
    )


def _shortened(text: str) -> str:
    half = MOST_LETTERS // 2
    if len(text) <= MOST_LETTERS:
        return text
    return f"{text[:half]}\n[{len(text) - MOST_LETTERS:,} characters left out]\n{text[-half:]}"
