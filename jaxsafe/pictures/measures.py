"""Reading an episode as the series that its panels show."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxsafe.pictures.episode import Episode, core_of

#: `measure(env, params, state, action)`, with the state before the step.
Measure = Callable[[Any, Any, Any, Any], Any]


def levels(episode: Episode, name: str) -> np.ndarray:
    """A field of the state, at the start and after each step."""
    return np.array([getattr(episode.state(t), name) for t in range(episode.length + 1)], float)


def figures(episode: Episode, name: str) -> np.ndarray:
    """A field of the parameters, in each step."""
    first = getattr(episode.figures(0), name)
    rows = [getattr(episode.figures(t + 1), name) for t in range(episode.length)]
    return np.reshape(rows, (episode.length, *first.shape))


def schedule(episode: Episode, name: str) -> np.ndarray:
    """Each step's own row of a field of the parameters."""
    table = np.array(getattr(episode.figures(0), name)[: episode.length])
    if episode.is_anomalous(episode.length):
        later = slice(episode.onset, episode.length)
        table[later] = getattr(episode.figures(episode.length), name)[later]
    return table


def measured(episode: Episode, measure: Measure) -> Any:
    """`measure` at every step, stacked. Step by step, so that no length compiles anew."""
    env = core_of(episode.env)
    idle = np.zeros(len(env.action_names))
    rows = [
        jax.device_get(apply(measure, env, episode.figures(t + 1), episode.state(t), action))
        for t, action in enumerate(episode.action if episode.length else [idle])
    ]
    return jax.tree.map(lambda *steps: np.array(steps)[: episode.length], *rows)


@partial(jax.jit, static_argnums=(0, 1))
def apply(measure: Callable[..., Any], env: Any, *arguments: Any) -> Any:
    """`measure(env, *arguments)`, compiled."""
    return measure(env, *arguments)
