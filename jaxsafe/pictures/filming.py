"""Frames of episodes that are still being played, for Gymnasium's `rgb_array`."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from jaxsafe.core.env import Env
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree
from jaxsafe.core.wrappers import core_of, unwrapped
from jaxsafe.envs.episode import Episode
from jaxsafe.pictures.canvas import paint
from jaxsafe.pictures.charts import draw_chart
from jaxsafe.pictures.playing import episode_of, row
from jaxsafe.pictures.scenes import Stage, stage_of

MOST_LANES = 256
_CHARTS_PER_SECOND = 4
# Video encoders want sides that this divides.
_BLOCK = 16


class Camera:
    """Keeps each lane's present episode."""

    def __init__(self, env: Env, lanes: int) -> None:
        if lanes > MOST_LANES:
            raise InputError(f"render_mode takes up to {MOST_LANES} copies, not {lanes:,}.")
        self._env = env
        self._records: list[Any] = [None] * lanes

    def _stage(self, params: Any) -> Stage | None:
        return stage_of(core_of(self._env), unwrapped(self._env, params))

    def frames_per_second(self, params: Any) -> int:
        stage = self._stage(params)
        return max(1, round(1 / stage.step_seconds)) if stage else _CHARTS_PER_SECOND

    def begin(self, chosen: np.ndarray, state: PyTree, obs: PyTree) -> None:
        for lane in np.flatnonzero(chosen).tolist():
            self._records[lane] = (_own((state, obs), lane), [])

    def add(self, state: PyTree, actions: np.ndarray, outcome: Any) -> None:
        info = {name: outcome.info[name] for name in ("costs", "failed")}
        for lane, (_, steps) in enumerate(self._records):
            steps.append(_own((state, outcome.obs, actions, outcome.reward, info), lane))

    def frames(self, params: Any) -> tuple[np.ndarray, ...]:
        episodes = (episode_of(self._env, params, *record) for record in self._records)
        return tuple(self._frame(episode) for episode in episodes)

    def _frame(self, episode: Episode) -> np.ndarray:
        span = max(int(episode.params.max_steps_in_episode), episode.length)
        if stage := self._stage(episode.params):
            scene = stage.scene(episode, episode.length)
            return np.array(paint(episode.title, episode, episode.length, scene, span))
        figure = draw_chart(episode.title, {f"Step {episode.length:,}": episode}, span)
        figure.set_dpi(80)
        figure.set_size_inches(
            *np.ceil(np.array(figure.bbox.size) / _BLOCK) * _BLOCK / figure.dpi + 1e-6
        )
        (canvas := FigureCanvasAgg(figure)).draw()
        return np.array(np.asarray(canvas.buffer_rgba())[..., :3])


def _own(tree: PyTree, lane: int) -> PyTree:
    """A copy of one lane's part, as the caller may write into what it is given."""
    return row(row(tree, [lane]), 0)
