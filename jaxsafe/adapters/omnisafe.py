"""Importing this registers every id with OmniSafe. Import it before OmniSafe itself."""

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box

from jaxsafe.adapters.cmdp import TorchLanes, optional
from jaxsafe.adapters.safeor import SafeOREnv
from jaxsafe.core.errors import InputError
from jaxsafe.core.registry import follow_ids

INSTALL = (
    "Install it with: pip install torch tensorboard wandb pyyaml tqdm gdown moviepy "
    "&& pip install --no-deps omnisafe==0.5.0"
)
#: SafeOR-Gym's scripts use both names.
_NESTING_KEYS = ("env_init_config", "env_init_cfgs")
#: What OmniSafe's evaluator passes for MuJoCo's cameras.
_CAMERA = ("camera_id", "camera_name", "width", "height")

# OmniSafe imports Safety-Gymnasium, which cannot be installed beside gymnax, and uses it only
# for that package's own tasks.
if "safety_gymnasium" not in sys.modules and find_spec("safety_gymnasium") is None:
    sys.modules["safety_gymnasium"] = ModuleType("safety_gymnasium")
optional("omnisafe", INSTALL)
_core: Any = import_module("omnisafe.envs.core")


class JaxsafeCMDP(TorchLanes, _core.CMDP):
    """The environment that OmniSafe builds for our ids. It resets in an episode's last step.

    The entries of `env_cfgs` are `config_file` and whatever `jaxsafe.make` takes, either as they
    are or inside `env_init_config` or `env_init_cfgs`.
    """

    _support_envs: ClassVar[list[str]] = []
    need_auto_reset_wrapper = False
    need_time_limit_wrapper = False

    def __init__(self, env_id: str, num_envs: int = 1, device: Any = "cpu", **cfgs: Any) -> None:
        super().__init__(env_id, num_envs, device, autoreset_mode="SameStep", **_settings(cfgs))
        for space in (self.observation_space, self.action_space):
            if not isinstance(space, Box) or len(space.shape) != 1:
                raise InputError(f"OmniSafe takes flat Box spaces only, and {env_id} has {space}.")
        if not self.action_space.is_bounded():
            raise InputError(f"OmniSafe needs bounds on every action entry, which {env_id} lacks.")

    def step(self, action: Any) -> tuple[Any, ...]:
        obs, reward, cost, terminated, truncated, info = self._step(action)
        extras = {}
        # OmniSafe normalises by these rows, so they must be absent while no episode ends.
        if "final_obs" in info:
            ended, final = info["_final_obs"], obs.copy()
            final[ended] = np.stack(info["final_obs"][ended])
            extras["final_observation"] = self._tensor(final)
            extras["_final_observation"] = self._tensor(ended, bool)
        ends = (self._tensor(flags, bool) for flags in (terminated, truncated))
        return *map(self._tensor, (obs, reward, cost)), *ends, extras


def _settings(cfgs: Mapping[str, Any]) -> dict[str, Any]:
    """`env_cfgs` as keywords of `make`."""
    settings = {name: x for name, x in cfgs.items() if name not in (*_NESTING_KEYS, *_CAMERA)}
    for key in _NESTING_KEYS:
        inside = cfgs.get(key) or {}
        if not isinstance(inside, Mapping):
            raise InputError(
                f"env_cfgs: {key} must be a dictionary, such as "
                f"{{'config_file': 'plant.json'}}, not {inside!r}."
            )
        for name in inside:
            if name in settings and settings[name] != inside[name]:
                raise InputError(f"env_cfgs: {name} is given twice, with different values.")
        settings |= inside
    if (config_file := settings.pop("config_file", None)) is not None:
        if "config" in settings:
            raise InputError("env_cfgs: give config_file or config, not both.")
        settings["config"] = config_file
    return settings


def _allow_env_cfgs() -> None:
    """Of OmniSafe 0.5.0's learners only PPOLag lists `env_cfgs`; the others would refuse it."""
    check = import_module("omnisafe.utils.tools").recursive_check_config

    def lenient(config: Any, defaults: Any, exclude_keys: tuple[str, ...] = ()) -> None:
        check(config, defaults, (*exclude_keys, "env_cfgs"))

    for name in ("omnisafe.algorithms.algo_wrapper", "omnisafe.common.experiment_grid"):
        vars(import_module(name))["recursive_check_config"] = lenient


# OmniSafe keeps this very list, so it sees the ids that are registered later.
follow_ids(JaxsafeCMDP._support_envs.append)
_core.env_register(JaxsafeCMDP)
_core.CMDP.register(SafeOREnv)
_allow_env_cfgs()
