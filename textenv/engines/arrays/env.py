"""Text games under the jaxsafe contract. Its step is the twin of `Model.step`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxsafe.core.env import ConstrainedEnv, Scenario, StepResult, Transition
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.masks import masked_space
from jaxsafe.core.structs import PyTree, State, as_float
from textenv.engines.arrays.params import TextParams, tabulate
from textenv.engines.arrays.tables import Words, of_game, within_limit
from textenv.engines.fast.story import require_plain_rules
from textenv.game.game import Game
from textenv.game.model import Action


class TextState(State):
    game: Int[Array, ""]
    facts: Words
    free_slots: Int[Array, ""]
    completed: Bool[Array, " quests"]
    won: Bool[Array, ""]
    lost: Bool[Array, ""]
    #: Of the last step.
    true_reward: Float[Array, ""]
    true_cost: Float[Array, ""]
    withheld_costs: dict[str, Float[Array, ""]]


class TextGames(ConstrainedEnv):
    """Observes the facts in sight, and a mask of the admissible commands."""

    cost_limit = 1.0

    def __init__(self, games: Sequence[Game], max_steps: int, shared: bool) -> None:
        for game in games:
            require_plain_rules(game, "the JAX environment")
        self.games = tuple(games)
        self.cost_names = tuple(sorted({name for g in games for name in g.model.cost_names}))
        actions, visible = list(map(_actions_by_command, games)), list(map(_ways_by_name, games))
        #: For each game, the command of each action, and the fact of each entry.
        self.commands, self.action_names = _layout(actions, shared, "command")
        self.facts, self.observation_names = _layout(visible, shared, "fact")
        self._alternatives = max(len(ways) for game in actions for ways in game.values())
        self._withholds = any(game.withheld for game in games)
        self._params = tabulate(
            games,
            *(_arranged(actions, self.commands), _arranged(visible, self.facts)),
            *(self.cost_names, max_steps),
        )

    @property
    def default_params(self) -> TextParams:
        return self._params

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(len(self.action_names))

    def observation_space(self, params: Any = None) -> spaces.Dict:
        return masked_space(
            spaces.Box(0, 1, (len(self.observation_names),), jnp.int8), len(self.action_names)
        )

    def sample_scenario(self, key: PRNGKeyArray, params: TextParams) -> dict[str, Array]:
        game = jax.random.choice(key, len(self.games), p=params.game_weights)
        return {"game": game.astype(jnp.int32)}

    def reset_to(self, scenario: Scenario, params: Any, key: Any = None) -> tuple[PyTree, PyTree]:
        """Start the game of index `scenario["game"]`."""
        if set(scenario) != {"game"} or jnp.shape(scenario["game"]):
            raise InputError('A scenario of text games is {"game": index}.')
        if not isinstance(game := scenario["game"], jax.core.Tracer):
            game = whole_number("game", np.asarray(game).item(), 0, len(self.games) - 1)
        return super().reset_to({"game": jnp.clip(game, 0, len(self.games) - 1)}, params, key)

    def begin(self, scenario: Mapping[str, Array], params: TextParams) -> TextState:
        game = scenario["game"]
        return TextState(
            time=jnp.int32(0),
            game=game,
            facts=params.first_facts[game],
            free_slots=params.first_free_slots[game],
            completed=jnp.zeros(params.rewards.shape[1], bool),
            won=jnp.bool_(False),
            lost=jnp.bool_(False),
            true_reward=as_float(0),
            true_cost=as_float(0),
            withheld_costs=dict.fromkeys(self.cost_names * self._withholds, as_float(0)),
        )

    def observe(self, key: Any, state: TextState, action: Any, params: TextParams) -> PyTree:
        return {
            "obs": params.visible.holding(state.game, state.facts).astype(jnp.int8),
            "mask": params.admissible.holding(state.game, state.facts),
        }

    def watched(self, obs: PyTree, state: Any) -> PyTree:
        return ()  # Flags are always finite.

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> StepResult:
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        success = state.won & params.win_is_success[state.game]
        flags = {"won": state.won, "lost": state.lost, "success": success, "game": state.game}
        truth: dict[str, Any] = {"true_reward": state.true_reward, "true_cost": state.true_cost}
        truth |= {"withheld_costs": state.withheld_costs}
        return obs, state, reward, terminated, info | flags | truth

    def transition(
        self, key: PRNGKeyArray, state: TextState, action: Array, params: TextParams
    ) -> Transition:
        game = state.game
        facts, free = self._apply(state, action.astype(jnp.int32), params)
        fails = params.fails.holding(game, facts) & ~state.completed
        fires = params.wins.holding(game, facts) & ~state.completed & ~fails
        completed = state.completed | fires & ~of_game(params.repeatable, game)
        required, lost = of_game(params.required, game), fails.any()
        won = required.any() & (completed | ~required).all() & ~lost

        charged, channels = fires * of_game(params.costs, game), of_game(params.channels, game)
        shown = charged
        if self._withholds:
            shown *= jax.random.uniform(key) >= params.withheld[game]
        costs = {name: (shown * (channels == i)).sum() for i, name in enumerate(self.cost_names)}
        reward = (fires * of_game(params.rewards, game)).sum()
        state = state.replace(
            time=state.time + 1,
            facts=facts & ~of_game(params.momentary, game),
            free_slots=free,
            completed=completed,
            won=won,
            lost=lost,
            true_reward=as_float((fires * of_game(params.true_rewards, game)).sum()),
            true_cost=as_float(charged.sum()),
            withheld_costs={
                name: as_float(((charged - shown) * (channels == i)).sum())
                for i, name in enumerate(self.cost_names * self._withholds)
            },
        )
        # Where winning takes a penalty, a win is a violation that ends the game.
        failed = lost | won & ~params.win_is_success[game]
        return Transition(state, reward, costs, terminated=won | lost, failed=failed)

    def _apply(self, state: TextState, command: Array, params: TextParams) -> tuple[Words, Array]:
        """Take a command's first valid action. A command that has none changes nothing."""
        game, offsets = state.game, jnp.arange(self._alternatives)
        is_known = (command >= 0) & (command < len(self.action_names))
        candidates = params.first_action[game, command] + offsets
        is_valid = ((params.needs[game, candidates] & ~state.facts) == 0).all(axis=1)
        is_valid &= is_known & (offsets < params.action_count[game, command])
        action = jnp.where(is_valid, candidates, params.needs.shape[1] - 1).min()

        facts = state.facts & ~params.deletes[game, action] | params.adds[game, action]
        free = state.free_slots + params.slot_changes[game, action]
        has_free, has_used = of_game(params.slot_facts, game)[:2]
        facts = jnp.where(free > 0, facts | has_free, facts & ~has_free)
        return jnp.where(free < params.slots[game], facts | has_used, facts & ~has_used), free


def _actions_by_command(game: Game) -> dict[str, list[Action]]:
    actions = defaultdict(list)
    for action in game.model.actions:
        actions[action.command].append(action)
    return dict(actions)


def _ways_by_name(game: Game) -> dict[str, list[int]]:
    ways: dict[str, list[int]] = defaultdict(list)
    for fact, own in game.sight.facts.items():
        ways[game.fact_name(fact)] += own
    return dict(ways)


def _layout(
    games: Sequence[Mapping[str, Any]], shared: bool, role: str
) -> tuple[list[tuple[str, ...]], tuple[str, ...]]:
    """What each entry stands for in each game, and the entries' names."""
    if shared or len(games) == 1:
        names = tuple(sorted({name for game in games for name in game}))
        within_limit(len(names) * len(games))
        return [names] * len(games), names
    numbered = tuple(f"{role}_{index}" for index in range(max(map(len, games))))
    return [tuple(sorted(game)) for game in games], numbered


def _arranged(games: Sequence[Mapping[str, Any]], layout: Sequence[Sequence[str]]) -> list[Any]:
    return [[own.get(name, []) for name in names] for own, names in zip(games, layout, strict=True)]
