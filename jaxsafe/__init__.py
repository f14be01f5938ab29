"""Fast, checked environments for safe reinforcement learning, in JAX.

Names are exported lazily, so `import jaxsafe` does not load JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxsafe.adapters.registration import register_with_gymnasium as _register_with_gymnasium

__version__ = "0.1.0"

if TYPE_CHECKING:
    from jaxsafe import anomalies as anomalies
    from jaxsafe import detection as detection
    from jaxsafe import testing as testing
    from jaxsafe.adapters.safeor import optimal_simulation_actions as optimal_simulation_actions
    from jaxsafe.adapters.safeor import safeor_make as safeor_make
    from jaxsafe.algorithms.catalogue import make_learner as make_learner
    from jaxsafe.anomalies.datasets import Dataset as Dataset
    from jaxsafe.anomalies.datasets import record as record
    from jaxsafe.core.env import ConstrainedEnv as ConstrainedEnv
    from jaxsafe.core.env import Service as Service
    from jaxsafe.core.env import Transition as Transition
    from jaxsafe.core.errors import ConfigError as ConfigError
    from jaxsafe.core.errors import Infeasible as Infeasible
    from jaxsafe.core.errors import InputError as InputError
    from jaxsafe.core.errors import NoPlanFound as NoPlanFound
    from jaxsafe.core.errors import TrainingDiverged as TrainingDiverged
    from jaxsafe.core.evaluation import Evaluation as Evaluation
    from jaxsafe.core.evaluation import evaluate as evaluate
    from jaxsafe.core.policy import Policy as Policy
    from jaxsafe.core.policy import random_policy as random_policy
    from jaxsafe.core.registry import generate as generate
    from jaxsafe.core.registry import list_envs as list_envs
    from jaxsafe.core.registry import make as make
    from jaxsafe.core.registry import register as register
    from jaxsafe.core.structs import Params as Params
    from jaxsafe.core.structs import State as State
    from jaxsafe.core.trajectories import Trajectory as Trajectory
    from jaxsafe.core.trajectories import rollout as rollout
    from jaxsafe.core.wrappers import with_cost as with_cost
    from jaxsafe.envs.operations.planning.plan import Plan as Plan
    from jaxsafe.envs.operations.planning.rules import rule_based_policy as rule_based_policy
    from jaxsafe.envs.operations.planning.solving import solve as solve
    from jaxsafe.experiments.auditing import Audit as Audit
    from jaxsafe.experiments.auditing import audit as audit
    from jaxsafe.experiments.dataset_files import load_dataset as load_dataset
    from jaxsafe.experiments.dataset_files import save_dataset as save_dataset
    from jaxsafe.experiments.detecting import Detection as Detection
    from jaxsafe.experiments.detecting import detect as detect
    from jaxsafe.experiments.detector_files import load_detector as load_detector
    from jaxsafe.experiments.detector_files import save_detector as save_detector
    from jaxsafe.experiments.run_checks import audit_run as audit_run
    from jaxsafe.experiments.run_checks import detect_run as detect_run
    from jaxsafe.experiments.run_folder import load_policy as load_policy
    from jaxsafe.experiments.run_folder import load_run as load_run
    from jaxsafe.experiments.runs import Run as Run
    from jaxsafe.experiments.training import train as train
    from jaxsafe.pictures.rendering import render as render

_SUBPACKAGES = ("anomalies", "detection", "testing")
_EXPORTS = {
    "adapters.safeor": ("optimal_simulation_actions", "safeor_make"),
    "algorithms.catalogue": ("make_learner",),
    "anomalies.datasets": ("Dataset", "record"),
    "core.env": ("ConstrainedEnv", "Service", "Transition"),
    "core.errors": ("ConfigError", "Infeasible", "InputError", "NoPlanFound", "TrainingDiverged"),
    "core.evaluation": ("Evaluation", "evaluate"),
    "core.policy": ("Policy", "random_policy"),
    "core.registry": ("generate", "list_envs", "make", "register"),
    "core.structs": ("Params", "State"),
    "core.trajectories": ("Trajectory", "rollout"),
    "core.wrappers": ("with_cost",),
    "envs.operations.planning.plan": ("Plan",),
    "envs.operations.planning.rules": ("rule_based_policy",),
    "envs.operations.planning.solving": ("solve",),
    "experiments.dataset_files": ("load_dataset", "save_dataset"),
    "experiments.auditing": ("Audit", "audit"),
    "experiments.detecting": ("Detection", "detect"),
    "experiments.detector_files": ("load_detector", "save_detector"),
    "experiments.run_checks": ("audit_run", "detect_run"),
    "experiments.run_folder": ("load_policy", "load_run"),
    "experiments.runs": ("Run",),
    "experiments.training": ("train",),
    "pictures.rendering": ("render",),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted([*_SUBPACKAGES, *_MODULE_OF])


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_register_with_gymnasium()
