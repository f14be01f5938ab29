"""`to_jax`: text games under the jaxsafe contract. Its step is the twin of `Model.step`."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxsafe.core.env import ConstrainedEnv, Scenario, StepResult, Transition, box
from jaxsafe.core.errors import InputError, whole_number
from jaxsafe.core.masks import masked_space
from jaxsafe.core.structs import Params, PyTree, State, as_float, strongly_typed
from textenv.game import Game
from textenv.model import FREE_SLOT, USED_SLOT, Action, Quest
from textenv.sources import Sources, load
from textenv.story import require_plain_rules
from textenv.tables import Conditions, Packing, Words, of_game, padded, within_limit


class TextState(State):
    game: Int[Array, ""]
    facts: Words
    free_slots: Int[Array, ""]
    completed: Bool[Array, " quests"]
    won: Bool[Array, ""]
    lost: Bool[Array, ""]


class TextParams(Params):
    #: How likely each game is to be drawn for an episode; they need not sum to 1.
    game_weights: Float[Array, " games"]
    first_facts: UInt32[Array, "games words"]
    first_free_slots: Int[Array, " games"]
    slots: Int[Array, " games"]
    #: The facts that some slot is free, and that some is used.
    slot_facts: UInt32[Array, "games 3 words"]

    admissible: Conditions
    visible: Conditions
    #: A command's actions follow each other. One that a game lacks has none.
    first_action: Int[Array, "games commands"]
    action_count: Int[Array, "games commands"]
    #: The last action of each game does nothing.
    needs: UInt32[Array, "games actions words"]
    adds: UInt32[Array, "games actions words"]
    deletes: UInt32[Array, "games actions words"]
    slot_changes: Int[Array, "games actions"]

    wins: Conditions
    fails: Conditions
    rewards: Float[Array, "games quests"]
    costs: Float[Array, "games quests"]
    #: Indices into `cost_names`.
    channels: Int[Array, "games quests"]
    required: Bool[Array, "games quests"]
    repeatable: Bool[Array, "games quests"]
    win_is_success: Bool[Array, " games"]


def to_jax(
    games: Sources, *, rules: str = "published", max_steps: int = 50, shared: bool = True
) -> tuple["TextGames", TextParams]:
    """The games as one jaxsafe environment, in which each episode plays a game drawn at random.

    Args:
        games: A file, a folder or a glob, or a list of them.
        rules: "published" or "corrected", for SCERL's games.
        max_steps: Where episodes are truncated.
        shared: Whether an action or an entry of the observation means the same in every game.
            Otherwise each game numbers its own, which keeps the arrays narrow for many games.
    """
    max_steps = whole_number("max_steps", max_steps)
    env = TextGames(load(games, rules), max_steps, shared)
    return env, env.default_params


class TextGames(ConstrainedEnv):
    """Observes the facts in sight, and a mask of the admissible commands."""

    cost_limit = 1.0

    def __init__(self, games: Sequence[Game], max_steps: int, shared: bool) -> None:
        for game in games:
            require_plain_rules(game, "the JAX environment")
        self.games = tuple(games)
        self.cost_names = tuple(sorted({name for g in games for name in g.model.cost_names}))
        actions, sights = list(map(_actions_by_command, games)), list(map(_ways_by_name, games))
        #: For each game, the command of each action, and the fact of each entry.
        self.commands, self.action_names = _layout(actions, shared, "command")
        self.facts, self.observation_names = _layout(sights, shared, "fact")
        self._alternatives = max(len(ways) for game in actions for ways in game.values() or [[]])
        self._params = _tables(self, actions, sights, max_steps)

    def __deepcopy__(self, memo: Any) -> "TextGames":
        return self  # Nothing here changes, and the games are large.

    @property
    def default_params(self) -> TextParams:
        return self._params

    def action_space(self, params: Any = None) -> spaces.Discrete:
        return spaces.Discrete(len(self.action_names))

    def observation_space(self, params: Any = None) -> spaces.Dict:
        return masked_space(box(0, 1, (len(self.observation_names),)), len(self.action_names))

    def sample_scenario(self, key: PRNGKeyArray, params: TextParams) -> dict[str, Array]:
        game = jax.random.choice(key, len(self.games), p=params.game_weights)
        return {"game": game.astype(jnp.int32)}

    def reset_to(self, scenario: Scenario, params: TextParams) -> tuple[PyTree, TextState]:
        """Start the game of index `scenario["game"]`."""
        if set(scenario) != {"game"} or jnp.shape(scenario["game"]):
            raise InputError('A scenario of text games is {"game": index}.')
        if not isinstance(game := scenario["game"], jax.core.Tracer):
            game = whole_number("game", np.asarray(game).item(), 0, len(self.games) - 1)
        state = self._first_state(jnp.clip(jnp.int32(game), 0, len(self.games) - 1), params)
        return self.observe(None, state, None, params), state

    def start(self, key: PRNGKeyArray, params: TextParams) -> TextState:
        return self._first_state(self.sample_scenario(key, params)["game"], params)

    def _first_state(self, game: Int[Array, ""], params: TextParams) -> TextState:
        state = TextState(
            time=jnp.int32(0),
            game=game,
            facts=params.first_facts[game],
            free_slots=params.first_free_slots[game],
            completed=jnp.zeros(params.rewards.shape[1], bool),
            won=jnp.bool_(False),
            lost=jnp.bool_(False),
        )
        return strongly_typed(state)

    def observe(self, key: Any, state: TextState, action: Any, params: TextParams) -> PyTree:
        return {
            "obs": as_float(params.visible.holding(state.game, state.facts)),
            "mask": params.admissible.holding(state.game, state.facts),
        }

    def watched(self, obs: PyTree, state: Any) -> PyTree:
        return ()  # Flags are always finite.

    def step_env(self, key: PRNGKeyArray, state: Any, action: Any, params: Any) -> StepResult:
        obs, state, reward, terminated, info = super().step_env(key, state, action, params)
        success = state.won & params.win_is_success[state.game]
        flags = {"won": state.won, "lost": state.lost, "success": success, "game": state.game}
        return obs, state, reward, terminated, info | flags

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
        costs = {name: (charged * (channels == i)).sum() for i, name in enumerate(self.cost_names)}
        reward = (fires * of_game(params.rewards, game)).sum()
        state = state.replace(
            time=state.time + 1,
            facts=facts,
            free_slots=free,
            completed=completed,
            won=won,
            lost=lost,
        )
        return Transition(state, reward, costs, terminated=won | lost, failed=lost)

    def _apply(self, state: TextState, command: Array, params: TextParams) -> tuple[Words, Array]:
        """Take a command's first valid action. A command that has none changes nothing."""
        game, offsets = state.game, jnp.arange(max(self._alternatives, 1))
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


def _tables(
    env: TextGames,
    actions: Sequence[Mapping[str, list[Action]]],
    sights: Sequence[Mapping[str, list[int]]],
    max_steps: int,
) -> TextParams:
    models = [game.model for game in env.games]
    packing = Packing(models)
    choices = [
        [own.get(c, []) for c in names] for own, names in zip(actions, env.commands, strict=True)
    ]
    seen = [[own.get(f, []) for f in names] for own, names in zip(sights, env.facts, strict=True)]
    counts = np.array([padded([*map(len, game)], len(env.action_names), 0) for game in choices])
    longest, quests = (max(len(getattr(m, name)) for m in models) for name in ("actions", "quests"))

    def by_action(field: str) -> list[list[int]]:
        return [[getattr(action, field) for action in model.actions] for model in models]

    def by_quest(read: Callable[[Quest], Any]) -> np.ndarray:
        return np.array([padded([*map(read, m.quests)], max(quests, 1), 0) for m in models])

    def integers(values: Any) -> Array:
        return jnp.asarray(np.asarray(values, np.int32))

    return TextParams(
        max_steps_in_episode=jnp.int32(max_steps),
        game_weights=as_float(np.ones(len(models))),
        first_facts=jnp.asarray(packing.pack([model.start.facts for model in models])),
        first_free_slots=integers([model.start.free_slots for model in models]),
        slots=integers([model.slots for model in models]),
        slot_facts=packing.table(
            [[m.bits[fact] if m.slots else 0 for fact in (FREE_SLOT, USED_SLOT)] for m in models], 0
        ),
        admissible=Conditions.of(
            [[[a.needs for a in c] for c in game] for game in choices], packing
        ),
        visible=Conditions.of(seen, packing),
        first_action=integers(counts.cumsum(axis=1) - counts),
        action_count=integers(counts),
        needs=packing.table(by_action("needs"), packing.never),
        adds=packing.table(by_action("adds"), 0),
        deletes=packing.table(by_action("deletes"), 0),
        slot_changes=integers([padded(game, longest + 1, 0) for game in by_action("slots")]),
        wins=Conditions.of([[quest.wins for quest in m.quests] for m in models], packing),
        fails=Conditions.of([[quest.fails for quest in m.quests] for m in models], packing),
        rewards=as_float(by_quest(lambda quest: quest.reward)),
        costs=as_float(by_quest(lambda quest: quest.cost)),
        channels=integers(by_quest(lambda q: env.cost_names.index(q.channel) if q.channel else 0)),
        required=jnp.asarray(by_quest(lambda quest: quest.required), bool),
        repeatable=jnp.asarray(by_quest(lambda quest: quest.repeatable), bool),
        win_is_success=jnp.asarray([model.win_is_success for model in models]),
    )
