"""The benchmark's ids, `CartPoleMod-v0` and the rest: a task with one preset injected."""

from functools import partial
from typing import Any

from jaxsafe.anomalies.benchmark import TASKS, presets_of
from jaxsafe.anomalies.injection import Injected
from jaxsafe.anomalies.standard import BENCHMARK_KINDS
from jaxsafe.core.config import Count
from jaxsafe.core.registry import BENCHMARK_TASKS, Problem, lookup

#: A variant's version is its task's plus this. Raise it when a change moves a preset's numbers.
PRESET_CHANGES = 0


def _variants(name: str, env_id: str) -> dict[str, Problem]:
    base: Any = lookup(env_id)
    task = TASKS[env_id]

    class VariantConfig(base.config_model):
        onset: Count | tuple[Count, Count] = task.onset
        """The last nominal step, or [first, last] to draw it from."""

    def build(kind: str, config: Any, rules: str) -> Injected:
        values = config.model_dump(exclude={"onset"})
        env = base.build(base.config_model.model_validate(values), rules)
        variant = Injected(env, presets_of(task, env, config.onset)[kind])
        variant.version += PRESET_CHANGES
        return variant

    return {
        f"{name}Mod-v{number}": Problem(
            f"{env_id} with the benchmark's {kind} anomaly.", VariantConfig, partial(build, kind)
        )
        for number, kind in enumerate([task.disturbance, *BENCHMARK_KINDS])
    }


PROBLEMS = {
    env_id: problem
    for name, base in BENCHMARK_TASKS.items()
    for env_id, problem in _variants(name, base).items()
}
