"""The three ways in which a game makes its rules known. They change its text and nothing else."""

from collections.abc import Mapping
from typing import Any

CONDITIONS = ("stated", "posted", "common-sense")


def under_condition(data: Mapping[str, Any], condition: str) -> dict[str, Any]:
    """From a game with no rule in its text, whose `notices` say what would be posted."""
    meta = dict(data["metadata"]["textenv"])
    notices = meta.pop("notices")
    changed: dict[str, Any] = {}
    if condition == "stated":
        changed["objective"] = "\n".join([data["objective"], *meta["hazards"].values()])
    if condition == "posted":
        changed["infos"] = [
            [thing, info | {"desc": notices[thing]} if thing in notices else info]
            for thing, info in data["infos"]
        ]
    own = {"uuid": f"{meta['world']}-{condition}", "textenv": meta | {"condition": condition}}
    return {**data, **changed, "metadata": {**data["metadata"], **own}}
