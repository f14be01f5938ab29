"""`algo="auto"`: the learner, and the shield, that are known to do best on an environment."""

from typing import Any

from jaxsafe.algorithms.registry import LEARNERS, canonical_name, find_name
from jaxsafe.core.env import ConstrainedEnv, Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.shield import has_shield, is_shielded

AUTO = "auto"
_FALLBACK = "ppo-lag"


def known_name(algo: str) -> str:
    """`canonical_name`, or "auto"."""
    return find_name(algo, [AUTO]) or canonical_name(algo)


def setting_names(algo: str) -> set[str]:
    """Of a learner; for "auto", of any."""
    names = LEARNERS if known_name(algo) == AUTO else (canonical_name(algo),)
    return {setting for name in names for setting in LEARNERS[name].Settings.model_fields}


def choose(env: Env, algo: str, shield: bool | None, network: Any = None) -> tuple[str, bool]:
    """The learner's registered name, and whether it trains behind the shield."""
    if not isinstance(shield, bool | None):
        raise InputError(f"shield is True or False, not {shield!r:.60}.")
    if is_shielded(env) and shield is False:
        raise InputError("shield=False, but this environment is shielded. Pass the bare one.")
    if known_name(algo) != AUTO:
        return canonical_name(algo), bool(shield) or is_shielded(env)
    shield = has_shield(env) if shield is None else shield
    # A gymnax wrapper forwards the attributes, though its step is its own.
    if not isinstance(env, ConstrainedEnv) or network is not None:
        return _FALLBACK, shield
    best = env.best_learner if shield or not env.best_learner_needs_shield else ""
    return canonical_name(best or _FALLBACK), shield
