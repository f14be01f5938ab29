"""What a command judges: a run folder's policies, or a named policy on an id. The one loader."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsafe.algorithms.components.actor import Architecture
from jaxsafe.algorithms.components.constraints import CostLimit, checked_limit
from jaxsafe.algorithms.model_based.policy import SwitchingPolicy
from jaxsafe.core.config import expanded, read_json
from jaxsafe.core.env import Env, about_scenarios, version_of
from jaxsafe.core.errors import InputError
from jaxsafe.core.policy import Policy, PolicyLike, as_policy, random_policy
from jaxsafe.core.registry import is_operations, list_envs, make
from jaxsafe.core.shield import bare, shielded_policy
from jaxsafe.envs.scenarios.recorded import shared_hours
from jaxsafe.envs.scenarios.splits import split_of, with_split
from jaxsafe.evaluation.judging import JUDGED
from jaxsafe.evaluation.results import by_seed
from jaxsafe.evaluation.user_code import load_object, names_object, resolved
from jaxsafe.solver.heuristics import rule_based_policy
from jaxsafe.solver.mpc import mpc_policy
from jaxsafe.storage import ownership
from jaxsafe.storage.files import digest_of, write_json
from jaxsafe.storage.manifest import Manifest
from jaxsafe.storage.pretrained import pretrained_policy
from jaxsafe.storage.run_folder import (
    MANIFEST,
    SUMMARY,
    Folder,
    Results,
    load_policy,
    read_actors,
    read_manifest,
)

#: In a folder of results, this says whose they are.
SUBJECT = "subject.json"
FORMAT_VERSION = 1
_OTHER = {"shield": "with another choice of --shield", "env_version": "of another env_version"}
_BUILT_IN: dict[str, tuple[Callable[[Env, Any], PolicyLike], str]] = {
    "heuristic": (rule_based_policy, "the heuristic"),
    "rule": (rule_based_policy, "the heuristic"),
    "mpc": (mpc_policy, "MPC"),
    "random": (random_policy, "the random policy"),
    "pretrained": (lambda env, params: pretrained_policy(env.name), "the pretrained policy"),
}


class ResultsFolder:
    """As a run's `Results`, in a folder that holds those of one policy on one task."""

    def __init__(self, folder: Folder, identity: dict[str, Any]) -> None:
        self.folder = expanded(folder)
        self._identity = json.loads(json.dumps({"format_version": FORMAT_VERSION, **identity}))

    def require_free(self, *names: str) -> None:
        if self.folder.is_file() or self.folder.suffix in (".json", ".html"):
            raise InputError(f"--out {self.folder}: name a folder for the results, not a file.")
        if (self.folder / MANIFEST).exists():
            raise InputError(f"{self.folder} holds a run. Name another folder for these results.")
        ownership.require_free(self.folder, [SUBJECT, *names])
        stored = read_json(path) if (path := self.folder / SUBJECT).exists() else self._identity
        for key in (x for x in self._identity | stored if stored.get(x) != self._identity.get(x)):
            raise InputError(
                f"{self.folder} holds results {_OTHER.get(key, f'for another {key}')}. "
                "Name another folder with --out."
            )

    @contextmanager
    def drafts(self) -> Iterator[Path]:
        with ownership.drafts(self.folder) as stage:
            self.require_free()
            write_json(stage / SUBJECT, self._identity)
            yield stage


@dataclass(frozen=True)
class Subject:
    env: Env
    params: Any
    #: By seed, with None for one that diverged. A policy that was not trained here has seed 0.
    policies: dict[int, PolicyLike | None]
    title: str
    #: What every result names, with the `cost_limit`.
    about: dict[str, Any]
    results: Results | ResultsFolder
    #: Under scenarios, those that `evaluate` reports. `params` draws from the first.
    splits: tuple[str, ...] = JUDGED

    @property
    def cost_limit(self) -> CostLimit:
        return self.about["cost_limit"]

    def unless_first(self, seed: int) -> int | None:
        """The first seed is the default, which leaves no mark on a file's name."""
        return None if seed == next(iter(self.policies)) else seed

    def policy(self, seed: int | None) -> tuple[int, PolicyLike]:
        """One of the policies with its seed, by default the first."""
        if (seed := next(iter(self.policies)) if seed is None else seed) not in self.policies:
            raise InputError(f"There is no seed {seed!r}. The seeds are {list(self.policies)}.")
        if (policy := self.policies[seed]) is None:
            raise InputError(
                f"Seed {seed} of this run diverged, so it has no policy. Name another."
            )
        return seed, policy


def _on_split(subject: Subject, split: str | None) -> Subject:
    """Under scenarios a policy is judged on days that it has not seen, unless a split is named."""
    if split_of(subject.params) is None:
        if split is not None:
            raise InputError("A split needs scenarios, such as --scenarios synthetic.")
        return subject
    splits = JUDGED if split is None else (split,)
    params, about = with_split(subject.params, splits[0]), subject.about | {"split": splits[0]}
    return replace(subject, params=params, about=about, splits=splits)


def _days(env: Env, split: str | None) -> dict[str, Any]:
    """What a folder of results notes of the scenarios."""
    if not (scenarios := env.spec.scenarios):
        return {}
    digest = hashlib.sha256(json.dumps(scenarios, sort_keys=True).encode()).hexdigest()
    return {"scenarios": digest[:16], "split": split}


def _version(env: Env) -> dict[str, int]:
    """A folder of results that names no version holds those of the first."""
    return {"env_version": version} if (version := version_of(env)) != 1 else {}


def _require_unseen(run: Manifest, env: Env, split: str | None) -> None:
    """Weeks are dealt within a file, so another export of the same data deals them otherwise."""
    judged = [name for name in ([split] if split else JUDGED) if name != "train"]
    weeks, trained = getattr(env, "weeks_of", None), run.scenarios or {}
    if not (weeks and judged and "hourly" in trained and is_operations(run.id)):
        return
    seen = make(run.id, run.instance, scenarios=trained)[0].weeks_of["train"]
    unseen = np.concatenate([weeks[name] for name in judged])
    if hours := shared_hours(trained, seen, env.spec.scenarios, unseen):
        raise InputError(
            f"{env.spec.scenarios['name']}: {hours:,} hours of its {' and '.join(judged)} weeks "
            f"are ones that this run trained on, in {trained['name']}. Keep only the new rows."
        )


def load_run_subject(
    folder: Folder, out: Folder | None = None, scenarios: Any = None, split: str | None = None
) -> Subject:
    """A run's policies. Their results go into its folder, or to `out`.

    Other `scenarios` than the run's, or one `split` alone, need an `out`.
    """
    results: Any = Results(folder)
    manifest = read_manifest(folder)
    policies = by_seed(read_actors(folder, manifest), manifest.seeds)
    env, params = manifest.rebuild(scenarios=scenarios)
    if scenarios is not None:
        _require_unseen(manifest, env, split)
        policies = {n: x and _moved(x, manifest, env, params) for n, x in policies.items()}
        manifest = manifest.model_copy(update={"scenarios": env.spec.scenarios})
    trained_on, version = manifest.env_version, version_of(env)
    manifest = manifest.model_copy(update={"env_version": version})
    if out is not None and expanded(out).resolve() != results.folder.resolve():
        run = [digest_of(results.folder / name) for name in (MANIFEST, SUMMARY)]
        results = ResultsFolder(
            out, {"id": manifest.id, "policy": {"run": run}} | _days(env, split) | _version(env)
        )
    elif scenarios is not None or split is not None:
        raise InputError(f"{folder} keeps the results on its own scenarios. Name another --out.")
    about = manifest.subject | ({"trained_on_version": trained_on} if trained_on != version else {})
    subject = Subject(env, params, policies, manifest.title, about, results)
    return _on_split(subject, split)


def load_named_subject(
    env_id: str,
    policy: str,
    config: Folder | None,
    rules: str | None,
    out: Folder,
    scenarios: Any = None,
    split: str | None = None,
    *,
    shield: bool = False,
) -> Subject:
    """`policy` is as for `named_policy`."""
    identity = policy
    if is_code(policy):
        load_object(policy, "--policy")  # Its file may register the environment.
        identity = resolved(policy)
    if env_id not in list_envs() and expanded(env_id).is_dir():
        raise InputError(
            f"{env_id} is a folder, and --policy goes with an id. To play a run's policy on "
            f"another instance: ID --policy {env_id} --config FILE."
        )
    env, params = make(env_id, config, rules=rules, scenarios=scenarios)
    spec, (played, label) = env.spec, named_policy(policy, env, params, "--policy")
    if policy not in _BUILT_IN and not is_code(policy):
        identity = digest_of(expanded(policy) / SUMMARY)
        _require_unseen(read_manifest(policy), env, split)
    about = {"id": spec.id, "env_version": version_of(env), "rules": spec.rules}
    about |= {"instance_name": spec.instance, "policy": policy}
    about |= about_scenarios(spec.scenarios)
    about["cost_limit"] = checked_limit(env, None)
    task = {"id": spec.id, "rules": spec.rules, "instance": spec.config, "policy": identity}
    if shield:
        played, label = shielded_policy(env, params, played), f"{label} behind the shield"
        about["shield"] = task["shield"] = True
    title = f"{label} on {spec.id}, {spec.rules} rules, {spec.origin}"
    results = ResultsFolder(out, task | _days(env, split) | _version(env))
    return _on_split(Subject(env, params, {0: played}, title, about, results), split)


def is_code(name: str) -> bool:
    return names_object(name) and not expanded(name).is_dir()


def named_policy(name: str, env: Env, params: Any, option: str) -> tuple[PolicyLike, str]:
    """The policy of a built-in name, FILE.py:NAME or a run folder, and words for it."""
    if name in _BUILT_IN:
        build, label = _BUILT_IN[name]
        return build(env, params), label
    if is_code(name):
        return _own_policy(load_object(name, option), env, params, f"{option} {name}"), name
    if not expanded(name).is_dir():
        forms = "heuristic, mpc, random, pretrained, FILE.py:NAME or a run folder"
        hint = f" Add the name of its function, as in {name}:make_policy." * name.endswith(".py")
        raise InputError(f"{option} takes {forms}, not {name!r}.{hint}")
    manifest = read_manifest(name)
    if manifest.require_policies()[:3] != Architecture.of(env, params, ())[:3]:
        raise InputError(f"{option} {name}: it has other observations or actions than {env.name}.")
    return _moved(load_policy(name), manifest, env, params), f"the policy of {manifest.title}"


def _moved(policy: Any, run: Manifest, env: Env, params: Any) -> PolicyLike:
    """A run's policy with the shield and head of the task that is played, and not of its own."""
    if isinstance(policy := bare(policy), SwitchingPolicy):
        policy = policy.on(env, params)
    return shielded_policy(env, params, policy) if run.shield else policy


def _own_policy(factory: Any, env: Env, params: Any, source: str) -> PolicyLike:
    if isinstance(factory, Policy):
        return factory
    if (names := _two_parameters(factory)) is None or names[-1] == "obs":
        raise InputError(f"{source}: it must be a function (env, params) that returns a policy.")
    policy = factory(env, params)
    if callable(policy) and not hasattr(policy, "init") and _two_parameters(policy) is None:
        raise InputError(
            f"{source}: a JAX policy is a function (key, obs). For a function of a batch of "
            "observations, return jaxsafe.host_policy(fn)."
        )
    try:
        return as_policy(policy)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _two_parameters(function: Any) -> list[str] | None:
    """The names that two positional arguments would get, or None if it does not take two."""
    try:
        return list(inspect.signature(function).bind(None, None).arguments)
    except (TypeError, ValueError):
        return None
