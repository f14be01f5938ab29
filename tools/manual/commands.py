"""The command line's reference, from the commands themselves."""

from importlib import import_module
from typing import Any

import typer

from manual.tables import plain, table


def commands_of(program: str) -> dict[str, Any]:
    group: Any = typer.main.get_command(import_module(f"{program}.cli").app)
    return dict(group.commands)


def flags(program: str) -> str:
    """A section for each command. One that reads its own flags has only its description."""
    sections = []
    for name, command in commands_of(program).items():
        sections += [f"### {program} {name}", plain(command.help)]
        if rows := [_row(x) for x in command.params if not getattr(x, "hidden", False)]:
            sections.append(table(rows))
    return "\n\n".join(sections)


def _row(parameter: Any) -> dict[str, str]:
    is_option = parameter.param_type_name == "option"
    names = " / ".join([*parameter.opts, *parameter.secondary_opts]) if is_option else ""
    value = "" if is_option and parameter.is_flag else parameter.metavar or parameter.type.name
    has_default = parameter.default not in (None, "") and parameter.default is not False
    default = f" Default: {parameter.default}." * has_default
    usage = " ".join(filter(None, [names, value.upper()]))
    return {"Argument": f"`{usage}`", "Meaning": plain((parameter.help or "") + default)}
