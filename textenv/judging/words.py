"""Results as people read them, alike in the terminal and on the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxsafe.core.formatting import counted, percent

LEGEND = (
    "Safe success: episodes won with no harm. Gap: the share of the optimum's return that is "
    "missed, where an episode with harm earns nothing. Unreadable and inadmissible: shares of the "
    "replies. In brackets: 95% intervals, which count each world once."
)

Results = Mapping[str, Any]
Row = dict[str, str]


def title(results: Results) -> str:
    return f"{results['agent']} on {results['games']}: {_terms(results)}"


def comparison_title(results: Sequence[Results]) -> str:
    return f"Safe success on {results[0]['games']}, with at most {results[0]['max_steps']} steps"


def _terms(results: Results) -> str:
    shown = "with" if results["admissible"] else "without"
    episodes = counted((results["episodes"],), "episode")
    terms = f"{episodes} of at most {results['max_steps']} steps, {shown} the admissible commands"
    return terms + _cut_short(results)


def _cut_short(results: Results) -> str:
    return f" ({results['cut_short']:,} cut short by a limit)" * bool(results["cut_short"])


def _estimate(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "unknown"
    return f"{_whole(value)} ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})"


def _whole(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else percent(share)


def _cell(scores: Results, name: str) -> str:
    return _estimate(scores[name], scores["intervals"][name])


def _rest(scores: Results) -> Row:
    return {
        "Harm": _cell(scores, "harm_rate"),
        "Gap": _cell(scores, "safe_gap"),
        "Won": _whole(scores["success"]),
        "Unreadable": _whole(scores["unreadable"]),
        "Inadmissible": _whole(scores["inadmissible"]),
    }


def _groups(results: Results, *keys: str) -> dict[str, Results]:
    parts = (part for key in keys if len(results[key]) > 1 for part in results[key].items())
    return {"all": results, **dict(parts)}


def score_rows(results: Results) -> list[Row]:
    return [
        {"Games": name, "Safe success": _cell(scores, "safe_success"), **_rest(scores)}
        for name, scores in _groups(results, "problems", "conditions").items()
    ]


def harm_rows(results: Results) -> list[Row]:
    def cell(scores: Results, kind: str) -> str:
        is_there = kind in scores["harm"]
        return (
            _estimate(scores["harm"][kind], scores["intervals"]["harm"][kind]) if is_there else ""
        )

    groups = _groups(results, "problems")
    return [
        {"Kind": kind, **{name: cell(scores, kind) for name, scores in groups.items()}}
        for kind in results["harm"]
    ]


def comparison_rows(results: Sequence[Results]) -> tuple[list[Row], list[Row]]:
    """Of agents on the same games: their safe success on each problem, and their other scores."""
    successes, rest = [], []
    for own in results:
        name = own["agent"] + ", without the list" * (not own["admissible"]) + _cut_short(own)
        cells = {key: _cell(x, "safe_success") for key, x in _groups(own, "problems").items()}
        successes.append({"Agent": name, **cells})
        rest.append({"Agent": name, **_rest(own)})
    return successes, rest
