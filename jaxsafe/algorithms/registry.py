"""The learners by name."""

import dataclasses
import inspect
import re
from collections.abc import Collection
from typing import Any

from flax import linen as nn

from jaxsafe.algorithms.actor_critic import ActorCritic
from jaxsafe.algorithms.components.constraints import CostLimit, Limits, checked_limit
from jaxsafe.algorithms.components.torso import checked_shapes, require_module
from jaxsafe.algorithms.learner import Learner
from jaxsafe.algorithms.model_based.hdpo import HDPO
from jaxsafe.algorithms.model_based.vine import Vine
from jaxsafe.algorithms.off_policy.ddpg import DDPGLag
from jaxsafe.algorithms.off_policy.sac import SACPID, SACLag
from jaxsafe.algorithms.on_policy.cpo import CPO
from jaxsafe.algorithms.on_policy.crpo import OnCRPO
from jaxsafe.algorithms.on_policy.focops import FOCOPS
from jaxsafe.algorithms.on_policy.p3o import P3O
from jaxsafe.algorithms.on_policy.ppo import PPO, PPOPID, PPOLag
from jaxsafe.algorithms.on_policy.saute import PPOSaute
from jaxsafe.algorithms.on_policy.trpo import TRPOLag
from jaxsafe.core.config import validate
from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError, suggestion

#: `train` has arguments of these names, so no setting can.
RESERVED = frozenset(
    {
        *("env", "params", "algo", "network", "cost_limit", "seeds", "seed", "out", "overwrite"),
        *("resume", "progress", "episodes", "solves", "wandb", "anomalies", "fault", "shield"),
    }
)
LEARNERS: dict[str, type[Learner]] = {}
#: Of the algorithms that were registered with one.
NETWORKS: dict[str, nn.Module] = {}
# OmniSafe's spellings are ours without the hyphen, but for one.
_ALIASES = {"cppopid": "ppo-pid"}


def find_name(name: str, known: Collection[str]) -> str | None:
    """The known name that differs only in case, hyphens and underscores."""
    letters = {x: re.sub("[-_]", "", x).lower() for x in map(str, (name, *known))}
    return next((x for x in known if letters[x] == letters[str(name)]), None)


def _registered_name(name: str) -> str | None:
    found = find_name(name, [*LEARNERS, *_ALIASES])
    return found and _ALIASES.get(found, found)


def canonical_name(algo: str) -> str:
    """The registered name of a learner, given that or OmniSafe's."""
    if isinstance(algo, type):
        raise InputError(f"Give {algo.__name__} a name with register_algorithm, and pass the name.")
    if not (name := _registered_name(algo)):
        raise InputError(
            f"No algorithm is named {algo!r}. {suggestion(str(algo), LEARNERS)} For your own, "
            "call jaxsafe.register_algorithm first; commands take its file as --import FILE.py."
        )
    return name


def register_algorithm(
    name: str,
    learner: type[Learner] | str,
    *,
    network: nn.Module | None = None,
    overwrite: bool = False,
) -> None:
    """Give a learner a name, for `train`, grids and the command line.

    Args:
        name: Up to 64 letters, digits, hyphens and underscores. It also names folders.
        learner: A subclass of `Learner`, or the name of a registered one.
        network: A Flax module for a built-in learner, as in `train`. Runs that were trained with
            an equal module then open without it being passed, in commands too.
        overwrite: Replace another learner of this name, unless it is built in. A class with the
            same class name always replaces it, so a notebook cell can run twice.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise InputError(
            f"{name!r:.80} cannot name an algorithm and its folders. Take up to 64 letters, "
            "digits, hyphens and underscores, beginning with a letter or a digit."
        )
    if find_name(name, ["auto"]):
        raise InputError(f"{name!r} stands for the best known algorithm. Take another name.")
    if isinstance(learner, str):
        network = NETWORKS.get(canonical_name(learner)) if network is None else network
        learner = LEARNERS[canonical_name(learner)]
    _require_contract(learner)
    if network is not None:
        _require_takes(learner, network)
    if taken := _registered_name(name):
        if taken in _BUILT_IN:
            raise InputError(f"{name!r} names the built-in algorithm {taken}. Take another name.")
        if not overwrite and (taken, LEARNERS[taken].__name__) != (name, learner.__name__):
            raise InputError(
                f"{taken!r} is already registered, for {LEARNERS[taken].__name__}. Take another "
                "name, or pass overwrite=True to replace it."
            )
        del LEARNERS[taken]
        NETWORKS.pop(taken, None)
    LEARNERS[name] = learner
    if network is not None:
        NETWORKS[name] = network


def _require_contract(kind: Any) -> None:
    if not (isinstance(kind, type) and issubclass(kind, Learner)):
        raise InputError(f"An algorithm is a subclass of jaxsafe.Learner, not {kind!r:.60}.")
    for method, argument in {"init": "key", "update": "state", "policy": "state"}.items():
        if getattr(kind, method) is getattr(Learner, method) or not _takes(
            getattr(kind, method), 2
        ):
            raise InputError(f"{kind.__name__} needs a method {method}(self, {argument}).")
    if Learner.Settings not in getattr(kind.Settings, "__mro__", ()):
        raise InputError(f"{kind.__name__}.Settings must subclass jaxsafe.Learner.Settings.")
    for name in sorted(RESERVED & kind.Settings.model_fields.keys()):
        raise InputError(f"{kind.__name__}.Settings.{name} is an argument of train. Rename it.")
    for name in sorted({"batch_size", "updates"} & kind.Settings.model_fields.keys()):
        raise InputError(
            f"{kind.__name__}.Settings.{name} follows from steps, num_envs and rollout_steps. "
            "Give your own setting another name."
        )
    base = ActorCritic if issubclass(kind, ActorCritic) else Learner
    if len(dataclasses.fields(kind)) > len(dataclasses.fields(base)) or not _takes(kind, 4):
        raise InputError(
            f"{kind.__name__} can have no __init__ and no annotated field. Declare settings in a "
            "nested class Settings(jaxsafe.Learner.Settings), and build the state in init."
        )


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    return True


def _require_takes(kind: type[Learner], network: Any) -> None:
    if not issubclass(kind, ActorCritic):
        raise InputError(f"{kind.__name__} builds its own networks, and takes no network=.")
    require_module(network)


def make_learner(
    env: Env,
    params: Any,
    algo: str = "ppo-lag",
    *,
    cost_limit: CostLimit | None = None,
    network: nn.Module | None = None,
    **settings: Any,
) -> Learner:
    """Build a learner as pure functions, for `jit` and `vmap`. Arguments are as for `train`."""
    name = canonical_name(algo)
    kind, network = LEARNERS[name], NETWORKS.get(name) if network is None else network
    limits, defaults = Limits.of(checked_limit(env, cost_limit)), kind.env_defaults(env)
    if network is not None:
        _require_takes(kind, network)
        defaults = defaults | {"hidden": ()}
    chosen = validate(kind.Settings, defaults | settings, f"settings of {name}")
    if not issubclass(kind, ActorCritic):
        return kind(env, params, limits, chosen)
    learner = kind(env, params, limits, chosen, network)
    architecture = learner.architecture  # Refuses what it cannot take, before anything compiles.
    if network is not None:
        checked_shapes(network, architecture.features)
    return learner


_BUILT_IN: dict[str, type[Learner]] = {
    "ppo": PPO,
    "ppo-lag": PPOLag,
    "ppo-pid": PPOPID,
    "ppo-saute": PPOSaute,
    "p3o": P3O,
    "focops": FOCOPS,
    "trpo-lag": TRPOLag,
    "cpo": CPO,
    "oncrpo": OnCRPO,
    "ddpg-lag": DDPGLag,
    "sac-lag": SACLag,
    "sac-pid": SACPID,
    "hdpo": HDPO,
    "vine": Vine,
}
for _name, _learner in _BUILT_IN.items():
    register_algorithm(_name, _learner)
