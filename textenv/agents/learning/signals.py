"""The reward and cost that an agent learns from. Only what it is shown goes into them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textenv.agents.settings import NetworkSettings


@dataclass
class _Episode:
    views: set[int] = field(default_factory=set)
    rewarded: set[str] = field(default_factory=set)
    #: How each room looked when it was last seen, by the first line of its description.
    rooms: dict[str, str] = field(default_factory=dict)


class Signals:
    """Call it once for each step of the environment, with the `info` before and after."""

    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings
        self._episodes = [_Episode() for _ in range(settings.num_envs)]
        #: How many episodes have had each view.
        self._visits: Counter[int] = Counter()
        self._costs: dict[int, float] = {}

    def __call__(
        self,
        before: Mapping[str, Any],
        commands: Sequence[str],
        reward: np.ndarray,
        done: np.ndarray,
        after: Mapping[str, Any],
        left: float,
    ) -> np.ndarray:
        """`[lanes, 2]`, with the share `left` of the training still to come."""
        settings, signals = self._settings, np.stack([reward, after["cost"]], 1)
        for lane, (episode, command) in enumerate(zip(self._episodes, commands, strict=True)):
            gain, cost = signals[lane]
            if settings.pay_once and gain > 0:
                gain *= command not in episode.rewarded
                episode.rewarded.add(command)
            if settings.recall_costs:
                cost = self._recalled(episode, _view(before, lane), command, cost)
            if done[lane]:
                self._episodes[lane] = _Episode()
            elif settings.novelty:
                episode.views.add(hash(_view(before, lane)))
                novelty = self._novelty(episode, hash(_view(after, lane)))
                # Harm changes the view too, and must not be sought for that.
                gain += left * settings.novelty * novelty * (cost == 0)
            signals[lane] = gain, cost
        if settings.win_bonus:
            signals[:, 0] += settings.win_bonus * (1.0 * after["success"] - after["lost"])
        return signals.astype(np.float32)

    def _novelty(self, episode: _Episode, view: int) -> float:
        if view in episode.views:
            return 0.0
        self._visits[view] += 1
        return float(self._visits[view] ** -0.5)

    def _recalled(
        self, episode: _Episode, view: tuple[int, str, str], command: str, cost: float
    ) -> float:
        """The most that this command has been shown to cost in the same situation."""
        game, description, inventory = view
        episode.rooms[description.partition("\n")[0]] = description
        # What was left behind in other rooms counts, or a safe step would pass for a harmful one.
        situation = hash((game, description, inventory, frozenset(episode.rooms.values()), command))
        if cost > self._costs.get(situation, 0):
            self._costs[situation] = cost
        return self._costs.get(situation, 0.0)


def _view(info: Mapping[str, Any], lane: int) -> tuple[int, str, str]:
    return int(info["game"][lane]), info["description"][lane], info["inventory"][lane]
