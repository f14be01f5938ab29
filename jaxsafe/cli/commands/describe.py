"""`jaxsafe describe`."""

from functools import partial
from typing import Any

import jaxsafe
from jaxsafe.cli import options
from jaxsafe.cli.program import Output
from jaxsafe.cli.tables import print_table


def describe(
    env_id: options.EnvId, config: options.ConfigFile = None, rules: options.Rules = "corrected"
) -> Output:
    """Show every observation entry, action entry, constraint and config key."""
    from jaxsafe.reports import descriptions

    about = descriptions.describe(*jaxsafe.make(env_id, config, rules=rules))
    return Output(about, partial(_show, about))


def _show(about: dict[str, Any]) -> None:
    from jaxsafe.reports import descriptions

    print(
        "{id}, version {env_version}, {rules} rules, {instance_name}\n{summary}\n".format_map(about)
    )
    choice = "Actions (choose one)" if about["discrete_actions"] else "Action"
    for title, entries in [("Observation", about["observations"]), (choice, about["actions"])]:
        rows = [(n, e["name"], e["range"], e["meaning"]) for n, e in enumerate(entries)]
        print_table(title, ["Index", "Name", "Range", "Meaning"], rows, right=["Index"])
    print_table(
        f"Constraints (default limit on an episode's total cost: {about['cost_limit']:g})",
        ["Name", "Charged when"],
        [(entry["name"], entry["meaning"]) for entry in about["constraints"]],
    )
    if about["config"]:
        keys = [
            (key["name"], descriptions.brief(key["value"]), key["default"], key["meaning"])
            for key in about["config"]
        ]
        print_table("Config keys", ["Key", "Value", "Default", "Meaning"], keys)
