"""A training run's record, update by update, and its progress bar."""

from collections.abc import Sequence

import numpy as np
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

from jaxsafe.algorithms.components.constraints import Limits
from jaxsafe.algorithms.metrics import Report, episode_metrics
from jaxsafe.reports.bars import LiveProgress


def columns(
    reports: Report, seeds: Sequence[int], limits: Limits, batch_size: int
) -> dict[str, np.ndarray]:
    """The columns of `progress.csv` as `[seeds, updates]`; NaN where no episode ended."""
    episodes = reports.episodes
    update, seed = np.meshgrid(1 + np.arange(len(episodes.ended)), seeds, indexing="ij")
    means, multipliers = episode_metrics(episodes, limits), {}
    if reports.multipliers is not None:
        names = [f"multiplier/{name}" for name in limits.names or ()] or ["multiplier"]
        multipliers = dict(
            zip(names, np.moveaxis(np.asarray(reports.multipliers), -1, 0), strict=True)
        )
    table = {
        "seed": seed,
        "steps": update * batch_size,
        "episodes": means.pop("episodes").astype(int),
        **{name: np.where(episodes.ended > 0, mean, np.nan) for name, mean in means.items()},
        **multipliers,
        **reports.losses,
    }
    return {name: np.asarray(column).T for name, column in table.items()}


def divergences(reports: Report, seeds: Sequence[int], batch_size: int) -> dict[int, str]:
    """When and why each seed that met a NaN or an infinity did so."""
    broken, causes = ~(reports.finite_experience & reports.finite_weights), {}
    for index in np.flatnonzero(broken.any(axis=0)).tolist():
        update = broken[:, index].argmax()
        if reports.finite_experience[update, index]:
            cause = "the networks' weights became NaN or infinite. Try a lower learning_rate."
        else:
            cause = (
                "the environment gave a NaN or an infinite observation, reward or cost. "
                "Look at its parameters, and run jaxsafe.testing.check_env on it."
            )
        causes[seeds[index]] = f"by step {(update + 1) * batch_size:,}, {cause}"
    return causes


class Bar:
    """Shows progress on standard error; in a log file, as a line at every fifth of the way."""

    def __init__(self, updates: int, enabled: bool) -> None:
        self._updates, self._fifths = updates, 0
        # Long episodes outlast many calls, so the last figures stay until there are new ones.
        self._text = "no episode has ended"
        self._bar = LiveProgress(
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
            enabled=enabled,
        )
        self._task = self._bar.add_task("compiling", total=updates)

    def __enter__(self) -> "Bar":
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.stop()

    def show(self, done: int, reports: Report) -> None:
        episodes = reports.episodes
        if (counts := (episodes.ended > 0) & reports.finite_experience).any():
            returns, cost = (
                np.average(mean[counts], weights=episodes.ended[counts])
                for mean in (episodes.returns, episodes.cost)
            )
            self._text = f"return {returns:,.1f}  cost {cost:,.1f}"
        self._bar.update(self._task, completed=done, description=self._text)
        fifths = 5 * done // self._updates
        if not self._bar.is_live and fifths > self._fifths:
            self._bar.console.print(f"{done / self._updates:4.0%}  {self._text}", highlight=False)
        self._fifths = fifths
