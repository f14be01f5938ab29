"""`run.json`: what was trained, on what, and how to build both again."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import Field

from jaxsafe.algorithms.components.actor import Architecture
from jaxsafe.algorithms.components.settings import Settings
from jaxsafe.algorithms.components.torso import Fingerprint
from jaxsafe.algorithms.registry import LEARNERS
from jaxsafe.core.config import Config, Count, NonNegative, as_json
from jaxsafe.core.env import Env, about_scenarios, version_of, with_scenarios
from jaxsafe.core.errors import InputError
from jaxsafe.core.registry import DEFAULT_RULES, has_one_rule_set, is_operations, list_envs, make
from jaxsafe.core.wrappers import wrapper_labels
from jaxsafe.envs.operations.units import as_written
from jaxsafe.storage.machine import machine

FORMAT_VERSION = 1
_EVALUATE_IN_PYTHON = "Then pass jaxsafe.load_policy(...) to jaxsafe.evaluate."


class Manifest(Config):
    format_version: int
    id: str
    env_version: int = 1
    """Runs that do not say are of version 1."""
    rules: str | None
    """None for an environment that did not come from `make`."""
    one_rule_set: bool = False
    """Whether all of a text run's games play alike under both rules. Older runs do not say."""
    instance_name: str | None
    instance: dict[str, Any] | None
    """The whole config, after keywords and defaults."""
    instance_version: Literal[1, 2] = 1
    """In 1, ranges are as written, and a task network reads its demand in the file's order."""
    scenarios: dict[str, Any] | None = None
    """A value for `make`, with the hours of any file in it, and a `name`."""
    variant: str = ""
    """What sets the task apart from others of its id, such as a physics backend."""
    unstored_keywords: list[str] = Field([])
    """Keywords of a user's factory that JSON cannot hold."""
    changed_params: dict[str, Any]
    """Parameters changed with `params.replace` after `make`, by path, with "inf" for infinity."""
    params_digest: str = ""
    """Tells apart parameters that cannot be stored: those of wrapped or unregistered tasks."""
    wrappers: list[str]
    """Wrappers are code, so they are named but not stored."""
    training_faults: dict[str, Any] | None = None
    """The `kinds` of fault that training drew from, and any options that were given."""
    shield: bool = False
    """Whether the policies learned behind the environment's shield, and so bring it along."""
    algo: str
    cost_limit: NonNegative | dict[str, NonNegative]
    settings: dict[str, Any]
    seeds: list[Count]
    architecture: Architecture | None
    """None for an agent of `textenv`, whose checkpoint describes itself."""
    network: Fingerprint | None = None
    """Of a user's module."""
    own_policy: bool = False
    """Whether the policy's class is given by its registered learner, and so is not stored."""
    versions: dict[str, str]
    device: str
    host: str = ""
    """The processor's name. Older runs do not say."""

    @classmethod
    def of_new_run(cls, settings: Config, **fields: Any) -> Self:
        return cls(
            format_version=FORMAT_VERSION,
            settings=as_json(settings),
            **machine(),
            **fields,
        )

    def stored(self) -> dict[str, Any]:
        """The content of the file."""
        shapes = self.architecture
        optional = ("scenarios", "shield", "network", "own_policy", "one_rule_set")
        unset = {name for name in optional if not getattr(self, name)}
        return self.model_dump(exclude=unset) | {
            "architecture": shapes._asdict() if shapes else None
        }

    @property
    def reads_text(self) -> bool:
        return self.architecture is None

    @property
    def effective_rules(self) -> str | None:
        """What runs must share to be compared: the rules, unless they make no difference."""
        if self.one_rule_set:
            return DEFAULT_RULES  # And so it stands beside older runs on the same games.
        return None if has_one_rule_set(self.id) else self.rules

    @property
    def effective_instance(self) -> dict[str, Any] | None:
        """Likewise the instance. Games that the engine "fast" can run get it under "auto" too."""
        if not (self.reads_text and (own := self.instance)):
            return self.instance
        phases = (x for x in ("options", "evaluation") if own.get(x, {}).get("engine") == "fast")
        return own | {phase: own[phase] | {"engine": "auto"} for phase in phases}

    def require_policies(self) -> Architecture:
        if self.architecture is None:
            raise InputError(
                "This run's agents read text. Use textenv evaluate, or textenv.load_agent."
            )
        return self.architecture

    def require_seed(self, seed: int | None) -> int:
        """One of the run's, by default the first."""
        if seed is not None and seed not in self.seeds:
            raise InputError(f"This run has no seed {seed!r}. Its seeds are {self.seeds}.")
        return self.seeds[0] if seed is None else seed

    def require_same(self, asked: Self, folder: object) -> None:
        """Refuse to resume this run as `asked`, if that is another."""

        def require_equal(key: str, old: object, new: object) -> None:
            if old != new:
                is_setting = key.startswith("settings.") and old is not None
                remedy = f" If its default has changed since, set it to {old!s:.60}." * is_setting
                raise InputError(
                    f"{folder} holds another run: its {key} is {old!s:.60}, not {new!s:.60}. "
                    f"Resume it with the command that began it, or name another folder.{remedy}"
                )

        if self.id == asked.id and self.rules and asked.rules and self.rules != asked.rules:
            raise InputError(
                f"{folder} began under {self.rules} rules, not {asked.rules}. Resume it with "
                f'--rules {self.rules} (rules="{self.rules}" in Python), or name another folder.'
            )
        then, now = (json.loads(json.dumps(manifest.stored())) for manifest in (self, asked))
        for key in ("id", "rules", "algo", "seeds", "cost_limit", "wrappers", "training_faults"):
            require_equal(key, then[key], now[key])
        if self.env_version != asked.env_version:
            raise InputError(
                f"{folder} began on version {self.env_version} of {self.id}, which is now at "
                f"version {asked.env_version}. Go on with the code that began it, or train anew."
            )
        require_equal("shield", self.shield, asked.shield)
        if self.scenarios != asked.scenarios:
            names = [x.scenarios and x.scenarios.get("name") for x in (self, asked)]
            require_equal("scenarios", *names)
            require_equal("scenarios", f"{names[0]} as it was then", "what it gives now")
        if not (self.network and asked.network):
            require_equal("network", *(x.network and x.network.name for x in (self, asked)))
        elif not self.network.matches(asked.network):
            cause = self.network.mismatch(asked.network)
            raise InputError(f"{folder}: {cause} Resume it with that one, or name another folder.")
        # A learner may have gained a setting since, whose default leaves it as it was.
        fields = LEARNERS[self.algo].Settings.model_fields if self.algo in LEARNERS else {}
        gained = now["settings"].keys() & fields.keys() - then["settings"].keys()
        usual = {name: fields[name].get_default(call_default_factory=True) for name in gained}
        then["settings"] |= json.loads(json.dumps(usual, default=str))
        for key in ("instance", "changed_params", "settings"):
            old, new = then[key] or {}, now[key] or {}
            for name in old | new:
                require_equal(f"{key}.{name}", old.get(name), new.get(name))
        require_equal("params_digest", self.params_digest, asked.params_digest)
        if not self.reads_instance_as(asked):
            raise InputError(
                f"{folder} began under jaxsafe 0.1.0, which read this instance's unlimited ranges, "
                "tolerances or periods of demand otherwise. Go on with that release, or train anew."
            )

    def summary(self, settings: Settings, seconds: float) -> dict[str, Any]:
        """What `summary.json` begins with."""
        size = {"steps": settings.updates * settings.batch_size, "seconds": round(seconds, 2)}
        return {"format_version": FORMAT_VERSION, **self.subject, **size}

    @property
    def subject(self) -> dict[str, Any]:
        """What every result names."""
        task = {"id", "env_version", "rules", "instance_name", "changed_params", "wrappers"}
        subject = self.model_dump(include=task | {"algo", "cost_limit"})
        subject["changed_params"] = list(self.changed_params)
        subject |= about_scenarios(self.scenarios)
        subject |= {"network": self.network.name} if self.network else {}
        return subject | self.model_dump(
            include={"variant", "training_faults", "shield"}, exclude_defaults=True
        )

    @property
    def title(self) -> str:
        return f"{self.learner} on {self.task}"

    @property
    def learner(self) -> str:
        """The algorithm, with any network and shield, and the faults that it trained under."""
        algo = f"{self.algo} with {self.network.name}" if self.network else self.algo
        algo += " + shield" * self.shield
        if not (faults := self.training_faults):
            return algo
        options = (f"{name}={value}" for name, value in faults.items() if name != "kinds")
        under = ", ".join(map(str, [*faults.get("kinds", ()), *options]))
        return f"{algo} (trained under {under})"

    @property
    def task(self) -> str:
        instance = with_scenarios(str(self.instance_name), self.scenarios)
        rules = [] if self.one_rule_set else [f"{self.rules} rules"]
        origin = [*rules, instance] if self.rules else []
        origin = [self.variant, *origin] if self.variant else origin
        origin = [f"version {self.env_version}", *origin] if self.env_version != 1 else origin
        changes = ["changed params"] if self.changed_params else []
        return ", ".join(map(str, [self.id, *origin, *changes, *self.wrappers]))

    def _made(self, scenarios: Any = None) -> tuple[Env, Any]:
        instance, is_first = self.instance, self.instance_version == 1
        if is_first and instance and self.id in ("rtn-v0", "stn-v0"):
            series = instance["demand"].items()
            demand = {name: {str(t): x for t, x in enumerate(s.values(), 1)} for name, s in series}
            instance = instance | {"demand": demand}
        with as_written() if is_first else nullcontext():
            # A user's factory gets them only if it took them, and then without their file.
            if scenarios is None and (is_operations(self.id) or "scenarios" in (instance or {})):
                scenarios = self.scenarios
            return make(self.id, instance, rules=str(self.rules), scenarios=scenarios)

    def reads_instance_as(self, other: Self) -> bool:
        """Whether one instance gives both runs the same parameters."""
        if self.instance_version == other.instance_version or not is_operations(self.id):
            return True
        return _digest(self._made()[1]) == _digest(other._made()[1])

    def rebuild(self, remedy: str = _EVALUATE_IN_PYTHON, scenarios: Any = None) -> tuple[Env, Any]:
        """The environment and parameters that were trained on, or those with other `scenarios`."""
        self.require_policies()
        obstacles = {
            "without an id": self.rules is None,
            f"through {', '.join(self.wrappers)}": self.wrappers,
            f"with a value for {', '.join(self.unstored_keywords)}": self.unstored_keywords,
        }
        if cause := " and ".join(text for text, found in obstacles.items() if found):
            raise InputError(
                f"This run trained on {self.id} {cause}, which a run folder cannot hold. Build the "
                f"environment and its parameters in Python. {remedy}"
            )
        if self.id not in list_envs():
            raise InputError(
                f"No environment is named {self.id!r}, on which this run trained. Import the code "
                "that registers it; on the command line, add --import FILE.py."
            )
        env, params = self._made(scenarios)
        if scenarios is None and env.spec.scenarios != self.scenarios:
            raise InputError(
                f"The factory of {self.id} now gives other scenarios than this run trained on. "
                "run.json has those, as a value for make's scenarios."
            )

        def restore(path: Any, leaf: Any) -> Any:
            changed = self.changed_params.get(name := jax.tree_util.keystr(path))
            if changed is None or (scenarios is not None and name.startswith(".scenarios.")):
                return leaf
            try:
                return jnp.asarray(np.array(changed, float), jnp.result_type(leaf))
            except (TypeError, ValueError):
                where = f"changed_params[{jax.tree_util.keystr(path)}]"
                raise InputError(f"run.json: {where}: must hold numbers.") from None

        return env, jax.tree.map_with_path(restore, params)


def describe_environment(env: Env, params: Any) -> dict[str, Any]:
    """The fields of a manifest that say what `env` and `params` are."""
    spec = getattr(env, "spec", None)
    wrappers = wrapper_labels(env)
    if spec is None:
        unknown = dict.fromkeys(("rules", "instance_name", "instance"))
        return {
            "id": env.name,
            "env_version": version_of(env),
            **unknown,
            "params_digest": _digest(params),
            "changed_params": {},
            "wrappers": wrappers,
        }
    added = wrappers[: len(wrappers) - len(spec.wrappers)]
    return {
        "id": spec.id,
        "env_version": version_of(env),
        "rules": spec.rules,
        "instance_name": spec.instance,
        "instance": spec.config,
        "instance_version": 2,
        "scenarios": spec.scenarios,
        "variant": getattr(env, "variant", ""),
        "unstored_keywords": spec.unstored_keywords,
        "changed_params": {} if added else _changes(_by_path(spec.params), _by_path(params)),
        "params_digest": _digest(params) if added else "",
        "wrappers": added,
    }


def _digest(params: Any) -> str:
    kinds = getattr(getattr(params, "anomaly", None), "kinds", ())
    digest = hashlib.sha256(str([kind.name for kind in kinds]).encode())
    for path, value in _by_path(params).items():
        digest.update(path.encode() + value.tobytes())
    return digest.hexdigest()[:16]


def _by_path(params: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(params)
    return {jax.tree_util.keystr(path): np.asarray(leaf) for path, leaf in leaves}


def _changes(made: Mapping[str, np.ndarray], used: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {
        path: np.where(np.isfinite(value), value.astype(object), value.astype(str)).tolist()
        for path, value in used.items()
        if not np.array_equal(value, made.get(path, np.nan))
    }
