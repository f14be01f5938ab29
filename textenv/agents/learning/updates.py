"""One seed's training: the games are played on the host, and each gradient step is compiled."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxsafe.algorithms.components.experience import Episodes
from jaxsafe.algorithms.metrics import Report
from textenv.agents.agent import Agent, Decision, Player
from textenv.agents.learning import losses
from textenv.agents.learning.losses import Minibatch, Outcomes
from textenv.agents.learning.signals import Signals
from textenv.agents.reading import Reader, Reading, Widths, padded
from textenv.agents.words import UNKNOWN
from textenv.judging.verdicts import TOTALS, step_totals
from textenv.vector import TextVectorEnv


class Training:
    """`names` are the words that dropout may hide. Seeds that share `widths` share programs."""

    def __init__(
        self,
        agent: Agent,
        env: TextVectorEnv,
        settings: Any,
        cost_limit: float,
        seed: int,
        names: Collection[str],
        widths: Widths,
    ) -> None:
        self._agent, self._env, self._settings, self._widths = agent, env, settings, widths
        self._player = Player(agent, env, seed, widths)
        self._random = np.random.default_rng([seed, 1])
        self._is_name = np.array([False] * (UNKNOWN + 1) + [w in names for w in agent.words])
        self._totals = np.zeros((env.num_envs, len(TOTALS)))
        self._observed = env.reset(seed=seed)
        self._state: Any = None
        if agent.hidden_size:
            self._state = losses.start(settings, agent.first_weights(seed), cost_limit)
            self._signals, self._costs = Signals(settings), np.zeros(env.num_envs)

    @property
    def agent(self) -> Agent:
        return replace(self._agent, weights=self._state and jax.device_get(self._state.weights))

    def update(self, number: int) -> Report:
        """Play a batch and learn from it."""
        self._ended: list[np.ndarray] = []
        metrics, multipliers = {}, np.zeros(1)
        if self._state is None:
            for _ in range(self._settings.rollout_steps):
                self._player.after_step(*self._step(self._player(*self._observed))[:2])
        else:
            metrics = self._learn(1 - number / self._settings.updates)
            multipliers = np.asarray(self._state.dual.multipliers)
        means = self._means()
        totals: Any = (np.float64(len(self._ended)), *(means[name] for name in TOTALS[:3]))
        episodes = Episodes._make((*totals, np.array([means["shown_cost"]])))
        is_finite = np.isfinite(list(metrics.values())).all()
        metrics |= {name: means[name] if self._ended else np.nan for name in TOTALS[3:]}
        return Report(episodes, multipliers, metrics, np.True_, is_finite)  # type: ignore[arg-type]

    def _means(self) -> dict[str, Any]:
        return dict(zip(TOTALS, np.mean(self._ended or [0 * self._totals[0]], 0), strict=True))

    def _step(self, commands: list[str]) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, info = self._env.step(commands)
        self._observed, done = (obs, info), terminated | truncated
        self._totals += step_totals(reward, info)
        self._ended += list(self._totals[done])
        self._totals[done] = 0
        return reward, done, terminated, truncated, info

    def _collect(self, remaining: float) -> tuple[Decision, Outcomes]:
        player, decisions, steps = self._player, [], []
        for _ in range(self._settings.rollout_steps):
            obs, before = self._observed
            commands, decision = player.decide(obs, before)
            reward, done, terminated, truncated, info = self._step(commands)
            player.after_step(reward, np.zeros_like(done))
            last_values = np.zeros_like(decision.values)
            if truncated.any():
                texts = np.where(truncated, info["final_obs"], np.array(None)).tolist()
                last_values = player.values(texts, info["final_info"])
            player.after_step(0 * reward, done)
            signals = self._signals(before, commands, reward, done, info, remaining)
            decisions.append(decision)
            steps.append((signals, terminated, truncated, last_values))
        signals, terminated, truncated, last_values = map(np.stack, zip(*steps, strict=True))
        following = [
            *(decision.values for decision in decisions[1:]),
            player.values(*self._observed),
        ]
        next_values = np.where(truncated[..., None], last_values, following)
        batch = jax.tree.map(_stacked, *decisions)
        return batch, Outcomes(signals, batch.values, next_values, terminated, truncated)

    def _learn(self, remaining: float) -> dict[str, Any]:
        settings, lexicon, state = self._settings, self._agent.lexicon, self._state
        hidden = self._is_name & (self._random.random(len(lexicon.rows)) < settings.word_dropout)
        lexicon = lexicon._replace(rows=np.where(hidden, np.int32(UNKNOWN), lexicon.rows))
        self._player.use(state.weights, lexicon, settings.epsilon)
        batch, outcomes = self._collect(remaining)
        state, *targets = losses.compute_advantages(
            settings, state, outcomes, self._episode_cost(outcomes), bool(self._ended)
        )
        samples = jax.tree.map(
            lambda x: np.reshape(x, (-1, *x.shape[2:])), (batch, *jax.device_get(targets))
        )
        network, metrics = self._agent.network, []
        for rows in self._minibatches():
            chosen = jax.tree.map(lambda x, rows=rows: x[rows], samples)
            minibatch = self._minibatch(self._player.reader, *chosen)
            state, step_metrics = losses.gradient_step(
                settings, network, state, lexicon, minibatch, remaining
            )
            metrics.append(step_metrics)
        self._state = state
        return dict(jax.tree.map(lambda *x: np.mean(x), *jax.device_get(metrics)))

    def _episode_cost(self, outcomes: Outcomes) -> float:
        """The mean of the episodes that ended in this batch, by the cost that is learned from."""
        total, ends = 0.0, outcomes.terminated | outcomes.truncated
        for cost, done in zip(outcomes.signals[..., 1], ends, strict=True):
            self._costs += cost
            total += self._costs[done].sum()
            self._costs[done] = 0
        return float(total / max(ends.sum(), 1))

    def _minibatches(self) -> list[np.ndarray]:
        """Each takes whole lanes as far as it can, since a lane's steps share most sentences."""
        settings = self._settings
        epochs, count = (getattr(settings, name, 1) for name in ("epochs", "minibatches"))
        by_lane = np.arange(settings.batch_size).reshape(-1, settings.num_envs).T
        orders = [self._random.permutation(by_lane).ravel() for _ in range(epochs)]
        used = settings.batch_size // count * count
        return [rows for order in orders for rows in order[:used].reshape(count, -1)]

    def _minibatch(self, reader: Reader, decision: Decision, *targets: Any) -> Minibatch:
        """With phrase tables of only the phrases that it has."""
        tables, rows = [], []
        for name, own in decision.reading._asdict().items():
            used = np.union1d(own, 0)
            size = self._widths.fitting(f"distinct {name}", len(used))
            tables.append(getattr(reader, name).take(used, size))
            rows.append(np.searchsorted(used, own).astype(np.int32))
        return Minibatch(tuple(tables), decision._replace(reading=Reading(*rows)), *targets)


def _stacked(*steps: np.ndarray) -> np.ndarray:
    """Later steps may be wider than earlier ones."""
    return np.stack([padded(step, *steps[-1].shape) for step in steps])
