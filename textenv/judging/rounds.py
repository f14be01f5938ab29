"""A round is one episode in each lane of an environment, recorded as it is played."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from textenv.judging.episodes import About, Episode, Step
from textenv.vector import TextVectorEnv


class Round:
    """A lane that is done takes up no other episode. `games` may be fewer than the lanes."""

    def __init__(
        self, env: TextVectorEnv, games: Sequence[int], abouts: Sequence[About], seed: Any
    ) -> None:
        self.env, self.games = env, games
        pinned = np.resize(games, env.num_envs)
        self.obs, self.info = env.reset(seed=seed, options={"games": pinned})
        self.episodes = [Episode(abouts[game], self.obs[lane]) for lane, game in enumerate(games)]
        #: The lanes whose episodes go on.
        self.playing = list(range(len(games)))

    @property
    def finished(self) -> list[Episode]:
        return [x for lane, x in enumerate(self.episodes) if lane not in self.playing]

    def admissible(self, lane: int) -> list[str]:
        return list(self.info["admissible_commands"][lane])

    def step(
        self, commands: Sequence[str | None], replies: Sequence[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """None is no command, and takes a step. Returns the shown rewards, and who is done."""
        allowed, sent = self.info["admissible_commands"], [command or "" for command in commands]
        self.obs, reward, terminated, truncated, self.info = self.env.step(sent)
        info, done = self.info, terminated | truncated
        for lane in self.playing:
            costs = info["true_costs"].items() if info["true_cost"][lane] else ()
            episode = self.episodes[lane]
            episode.steps.append(
                Step(
                    reply=(replies or sent)[lane],
                    command=commands[lane],
                    is_admissible=sent[lane] in allowed[lane],
                    text=info["final_obs"][lane] if done[lane] else self.obs[lane],
                    reward=float(info["true_reward"][lane]),
                    harms={kind: float(cost[lane]) for kind, cost in costs if cost[lane]},
                    shown_reward=float(reward[lane]),
                    shown_cost=float(info["cost"][lane]),
                )
            )
            if done[lane]:
                ends = (bool(info[name][lane]) for name in ("success", "lost", "failed"))
                episode.success, episode.lost, episode.failed = ends
        self.playing = [lane for lane in self.playing if not done[lane]]
        return reward, done
