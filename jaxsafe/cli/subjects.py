"""The options that name what a command judges: DIR, or ID with --policy."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jaxsafe.cli import options
from jaxsafe.cli.options import flag
from jaxsafe.core.errors import InputError

if TYPE_CHECKING:
    from jaxsafe.evaluation.subject import Subject

_POLICIES = (
    "With an ID: FILE.py:NAME, where NAME is a function (env, params) that returns a policy; "
    "heuristic; mpc; random; pretrained; or a run folder."
)


@dataclass(frozen=True, kw_only=True)
class Target(options.Scenarios):
    name: Annotated[
        str, typer.Argument(metavar="DIR|ID", help="A run folder, or an id with --policy.")
    ]
    policy: Annotated[str | None, flag("--policy", "P", _POLICIES)] = None
    config: options.ConfigFile = None
    rules: Annotated[
        str | None, flag("--rules", "R", "With an ID: corrected (the default) or published.")
    ] = None
    split: options.Split = None
    shield: Annotated[
        bool, typer.Option("--shield", help="With an ID: put the policy behind the shield.")
    ] = False

    def load(self, out: Path | None) -> "Subject":
        from jaxsafe.core.registry import list_envs
        from jaxsafe.evaluation.subject import load_named_subject, load_run_subject

        days = self.parse(), self.split
        if self.policy is not None:
            label = Path(self.policy).name.rpartition(":")[2]
            out = options.run_folder(out, False, f"{self.name}-{label}" + "-shield" * self.shield)
            task = self.name, self.policy, self.config, self.rules
            return load_named_subject(*task, out, *days, shield=self.shield)
        if self.name in list_envs() and not Path(self.name).exists():
            raise InputError(
                f"{self.name} is an id, so name a policy: --policy FILE.py:NAME, heuristic, mpc, "
                "random or pretrained."
            )
        for option in options.given(
            config=self.config, rules=self.rules, shield=self.shield or None
        ):
            raise InputError(
                f"A run folder has its own --{option}. To play its policy on another task: "
                f"ID --policy {self.name} --{option} ..."
            )
        if days != (None, None):
            label = "-".join(filter(None, [Path(self.source or "").stem, self.split]))
            out = options.run_folder(out, False, f"{Path(self.name).resolve().name}-{label}")
        return load_run_subject(self.name, out, *days)

    def load_for_file(self, out: Path | None) -> tuple["Subject", Path | None]:
        """For a command that writes one file: the subject, and `out` unless that is a folder."""
        from jaxsafe.core.config import expanded

        if out is None or expanded(out).is_dir() or (self.policy is not None and not out.suffix):
            return self.load(out), None
        return self.load(None), expanded(out)


def write_one(
    subject: "Subject", out: Path | None, name: str, overwrite: bool, save: Callable[[Path], object]
) -> Path:
    """Write to the file `out`, or else as `name` among the subject's results."""
    if out is None:
        with subject.results.drafts() as stage:
            save(stage / name)
        return subject.results.folder / name
    with options.new_file(out, overwrite):
        save(out)
    return out
