"""The tables of an environment's page, from the environment itself."""

import re
from functools import cache
from itertools import groupby
from typing import Any

import jaxsafe
from jaxsafe.core.registry import lookup
from jaxsafe.reports.descriptions import describe
from manual.tables import sentence, table


@cache
def _about(env_id: str) -> dict[str, Any]:
    env, params = jaxsafe.make(env_id)
    steps = env.fixed_length or f"Up to {int(params.max_steps_in_episode):,}"
    return describe(env, params) | {"steps": steps}


def facts(*ids: str) -> str:
    """A row for each id, on its bundled instance."""

    def row(about: dict[str, Any]) -> dict[str, object]:
        count = len(about["actions"])
        return {
            "Id": f"`{about['id']}`",
            "Version": about["env_version"],
            "Observations": len(about["observations"]),
            "Actions": f"1 of {count}" if about["discrete_actions"] else f"{count} continuous",
            "Steps": about["steps"],
            "Cost limit": f"{about['cost_limit']:g}",
        }

    return table(row(_about(env_id)) for env_id in ids)


def observations(*ids: str) -> str:
    return _tabs({env_id: _entries(_about(env_id)["observations"]) for env_id in ids})


def actions(*ids: str) -> str:
    return _tabs({env_id: _entries(_about(env_id)["actions"]) for env_id in ids})


def constraints(*ids: str) -> str:
    def rows(env_id: str) -> list[dict[str, str]]:
        costs = _about(env_id)["constraints"]
        return [{"Cost": f"`{x['name']}`", "Charged when": sentence(x["meaning"])} for x in costs]

    return _tabs({env_id: table(rows(env_id)) for env_id in ids})


def config_keys(*ids: str) -> str:
    """Folded away, as it is long."""

    def row(key: dict[str, Any]) -> dict[str, str]:
        default = key["default"]
        shown = "Required" if default == "required" else default and f"`{default}`"
        return {"Key": f"`{key['name']}`", "Default": shown, "Meaning": sentence(key["meaning"])}

    def keys(env_id: str) -> str:
        every = _about(env_id)["config"]
        ignored = [key for key in every if key["meaning"].startswith("Accepted, without effect")]
        names = ", ".join(f"`{key['name']}`" for key in ignored)
        used = table(row(key) for key in every if key not in ignored)
        return used + f"\n\nAccepted for compatibility, and ignored: {names}." * bool(ignored)

    tables = _tabs({env_id: keys(env_id) for env_id in ids})
    files = dict.fromkeys(filter(None, (getattr(lookup(x), "bundled", None) for x in ids)))
    bundled = (f"```json\n{file.read_text(encoding='utf-8').strip()}\n```" for file in files)
    notes = [("All config keys", tables), *(("The bundled instance", text) for text in bundled)]
    return "\n\n".join(f'??? note "{title}"\n\n{_indented(text)}' for title, text in notes)


def _entries(entries: list[dict[str, str]]) -> str:
    """Neighbours of one family share a row, which explains the first of them."""
    rows, at = [], 0
    for _, group in groupby(entries, _family):
        first, *rest = group
        ranges = {entry["range"].replace("inf", "∞") for entry in (first, *rest)}
        row = {"Index": f"{at} to {at + len(rest)}" if rest else str(at)}
        row["Name"] = f"`{first['name']}`" + (f" to `{rest[-1]['name']}`" if rest else "")
        row["Meaning"] = sentence(first["meaning"]) + f" (first of {1 + len(rest)})" * bool(rest)
        rows.append(row | {"Range": ranges.pop() if len(ranges) == 1 else "Varies"})
        at += 1 + len(rest)
    if len(rows) == len(entries):
        return table(rows)
    names = (f"{n}&nbsp;`{entry['name']}`" for n, entry in enumerate(entries))
    return f'{table(rows)}\n\n??? note "Every entry, by index"\n\n    {", ".join(names)}'


def _family(entry: dict[str, str]) -> str:
    return re.sub(r"^due_.*|\d+", "", entry["name"])


def _tabs(contents: dict[str, str]) -> str:
    if len(distinct := set(contents.values())) == 1:
        return distinct.pop()
    return "\n\n".join(f'=== "{name}"\n\n{_indented(text)}' for name, text in contents.items())


def _indented(text: str) -> str:
    return re.sub(r"^(?=.)", "    ", text, flags=re.MULTILINE)
