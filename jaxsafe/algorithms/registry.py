"""The learners by name."""

from typing import Any

from jaxsafe.algorithms.components.constraints import CostLimit, Limits, checked_limit
from jaxsafe.algorithms.learner import Learner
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

LEARNERS: dict[str, type[Learner]] = {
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
}
# OmniSafe's spellings are ours without the hyphen, but for one.
_SPELLINGS = {name.replace("-", ""): name for name in LEARNERS} | {"cppopid": "ppo-pid"}


def canonical_name(algo: str) -> str:
    """Our name for a learner, given ours or OmniSafe's."""
    letters = str(algo).lower().replace("-", "").replace("_", "")
    if letters not in _SPELLINGS:
        raise InputError(f"No algorithm is named {algo!r}. {suggestion(str(algo), LEARNERS)}")
    return _SPELLINGS[letters]


def make_learner(
    env: Env,
    params: Any,
    algo: str = "ppo-lag",
    *,
    cost_limit: CostLimit | None = None,
    **settings: Any,
) -> Learner:
    """A learner as pure functions, for `jit` and `vmap`. The arguments are those of `train`."""
    name = canonical_name(algo)
    kind = LEARNERS[name]
    limits = Limits.of(checked_limit(env, cost_limit))
    chosen = validate(kind.Settings, kind.usual_settings(env) | settings, f"settings of {name}")
    learner = kind(env, params, limits, chosen)
    _ = learner.architecture  # Refuses what the learner cannot take, before anything compiles.
    return learner
