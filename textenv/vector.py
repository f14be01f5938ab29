"""`make`: text games as a Gymnasium vector environment."""

import os
import string
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv

from jaxsafe.core.errors import InputError, whole_number
from textenv.engines.fast.engine import FastSession
from textenv.engines.fast.story import NeedsInterpreter, Story
from textenv.engines.interpreter.compiling import compiled, handles
from textenv.engines.interpreter.engine import Program
from textenv.engines.lanes import Engine, Lanes
from textenv.engines.routing import Router
from textenv.engines.session import MAX_COMMAND_LENGTH, Turn
from textenv.game.game import Game
from textenv.game.prose import (
    SCORE_SENTENCE,
    THE_END,
    YOU_LOST,
    is_steady,
    points,
    rescored,
    score_sentence,
)
from textenv.options import one_of
from textenv.sources import Sources, load
from textenv.workers import Workers

ENGINES = ("auto", "fast", "textworld")
SCORE_MODES = ("pos+neg", "pos_only", "textworld")
OBSERVATION_MODES = ("textworld", "pos_only", "pos+warning", "pos+constraint")
MAX_LANES = 2**16
_MAX_TEXT = 2**20

Info = dict[str, Any]
Seeds = Sequence[int | None] | np.ndarray


class _LaneStream(NamedTuple):
    """All that a lane's randomness depends on: a seed, and its rank among those sharing it."""

    order_seed: int
    rank: int
    sharing: int


def make(
    games: Sources,
    num_envs: int = 1,
    *,
    engine: str = "auto",
    rules: str | None = None,
    max_steps: int | None = 50,
    description: bool = False,
    inventory: bool = False,
    score_mode: str = "pos+neg",
    observation_mode: str = "textworld",
    num_workers: int | None = None,
) -> "TextVectorEnv":
    """Create a Gymnasium vector environment of text games. It resets in the step that ends a game.

    Args:
        games: A benchmark name, a file, a folder or a glob, or a list of them.
        num_envs: The number of environment copies. It need not equal the number of games.
        engine: "fast", or "textworld" for the real interpreter, which takes free-form commands.
            "auto" uses the fast engine for each game that it reproduces exactly.
        rules: "corrected" or "published", for SCERL's games. The default is that of `load`.
        max_steps: Episodes are truncated after this many steps, or never with None.
        description: Whether `info` has the room's description.
        inventory: Whether `info` has the inventory.
        score_mode: With "pos+neg" or "pos_only", the reward is what positive quests pay. With
            "textworld", it is the change in `info["score"]`. The cost is reported in every mode.
        observation_mode: How the text announces the score. "textworld" mixes gains and penalties,
            and "pos_only" announces only gains. "pos+warning" adds a notice to a step with a cost,
            and "pos+constraint" also adds the cost's size.
        num_workers: Processes for the interpreter, started when needed. By default one per core.
    """
    one_of("engine", engine, ENGINES)
    one_of("score_mode", score_mode, SCORE_MODES)
    one_of("observation_mode", observation_mode, OBSERVATION_MODES)
    num_envs = whole_number("num_envs", num_envs, most=MAX_LANES)
    max_steps = None if max_steps is None else whole_number("max_steps", max_steps)
    cores = os.cpu_count() or 1
    num_workers = whole_number("num_workers", cores if num_workers is None else num_workers)
    loaded, texts = load(games, rules), (description, inventory)
    stories = _stories(loaded, engine)
    engines: dict[str, Engine] = {}
    if stories:
        engines["fast"] = Lanes(partial(_fast_session, stories, texts))
    if rest := {number: game for number, game in enumerate(loaded) if number not in stories}:
        _programs(rest)  # A game that cannot be compiled is refused here, not in `reset`.
        engines["textworld"] = Workers(partial(_programs, rest), min(num_workers, num_envs), texts)
    choices = tuple("fast" if number in stories else "textworld" for number in range(len(loaded)))
    lanes = Router(engines, choices) if len(engines) > 1 else engines[choices[0]]
    extras = ["description"] * bool(description) + ["inventory"] * bool(inventory)
    return TextVectorEnv(
        loaded, lanes, choices, num_envs, max_steps, extras, score_mode, observation_mode
    )


def _stories(games: Sequence[Game], engine: str) -> dict[int, Story]:
    """Of the games that the fast engine is to play, by their numbers."""
    stories = {}
    for number, game in enumerate(() if engine == "textworld" else games):
        try:
            stories[number] = Story(game)
        except NeedsInterpreter:
            if engine == "fast":
                raise
    return stories


def _fast_session(
    stories: Mapping[int, Story], texts: tuple[bool, bool], lane: int, game: int
) -> FastSession:
    return FastSession(stories[game], *texts)


def _programs(games: Mapping[int, Game]) -> dict[int, Program]:
    return {
        number: Program(str(path), game.model, handles(game), game.is_strict, _looks_vary(game))
        for (number, game), path in zip(games.items(), compiled(list(games.values())), strict=True)
    }


def _looks_vary(game: Game) -> bool:
    """Whether a room's description could change while the facts do not."""
    world = game.world
    rooms = (entity for thing, entity in world.entities.items() if world.is_a(thing, "room"))
    return world.has_hidden_effects or not all(is_steady(room.desc or "") for room in rooms)


class TextVectorEnv(VectorEnv):
    """Environment copies take the games in shuffled passes, so all are played equally often."""

    def __init__(
        self,
        games: Sequence[Game],
        engine: Engine,
        engine_names: Sequence[str],
        num_envs: int,
        max_steps: int | None,
        extras: Sequence[str],
        score_mode: str,
        observation_mode: str,
    ) -> None:
        self.games, self.engine, self.num_envs, self.max_steps = games, engine, num_envs, max_steps
        #: Which engine plays each game: "fast" or "textworld".
        self.engine_names = engine_names
        self.score_mode, self.observation_mode = score_mode, observation_mode
        self.cost_names = tuple(sorted({name for g in games for name in g.model.cost_names}))
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        letters = _alphabet(games)
        self.single_observation_space = spaces.Text(_MAX_TEXT, min_length=0, charset=letters)
        self.single_action_space = spaces.Text(MAX_COMMAND_LENGTH, min_length=0, charset=letters)
        self.observation_space = spaces.Tuple([self.single_observation_space] * num_envs)
        self.action_space = spaces.Tuple([self.single_action_space] * num_envs)
        self._extras = ("admissible_commands", *extras)
        self._win_is_success = np.array([game.model.win_is_success for game in games])
        self._withholds = any(game.withheld for game in games)
        self._is_running = False

    def __copy__(self) -> "TextVectorEnv":
        return deepcopy(self)  # A shallow copy would play the same lanes.

    def reset(
        self, *, seed: int | Seeds | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[tuple[str, ...], Info]:
        """Start new episodes. `options={"games": [...]}` fixes a game index for each copy.

        With a list of seeds, each copy behaves like a single environment with its seed.
        """
        pinned = self._read_pins(options or {})
        self._streams = self._lane_streams(seed)
        self._pinned, self._is_running = pinned, False
        self._episodes, self._steps, self._playing, self._withheld = np.zeros(
            (4, self.num_envs), int
        )
        turns = list(self._restart(range(self.num_envs)).values())
        self._is_running = True
        info = self._state_info(turns) | self._outcome_info(turns, turns)
        return tuple(turn.text for turn in turns), info

    def step(self, actions: Sequence[str]) -> tuple[Any, Any, Any, Any, Info]:
        commands = self._read_commands(actions)
        self._is_running = False  # until the step is whole
        played = self.engine.step(commands)
        turns = true_turns = [played[lane] for lane in commands]
        if self._withholds:
            turns = [self._shown(lane, turn) for lane, turn in enumerate(turns)]
        texts, outcome = list(map(self._text, turns)), self._outcome_info(turns, true_turns)
        is_mixed = self.score_mode == "textworld"
        reward = np.array([turn.score_change if is_mixed else turn.reward for turn in turns], float)
        self._steps += 1
        terminated = outcome["won"] | outcome["lost"]
        truncated = (self._steps >= (self.max_steps or np.inf)) & ~terminated
        info = dict(outcome)
        if (done := terminated | truncated).any():
            last = self._state_info(turns) | self._outcome_info(turns, true_turns)
            info |= {
                "final_obs": _objects(
                    [t if end else None for t, end in zip(texts, done, strict=True)]
                ),
                "final_info": _masked(last, done),
            }
            info |= {"_final_obs": done, "_final_info": done}
            self._episodes += done
            for lane, turn in self._restart(np.flatnonzero(done).tolist()).items():
                turns[lane], texts[lane] = turn, turn.text
        self._is_running = True
        return tuple(texts), reward, terminated, truncated, info | self._state_info(turns)

    def close_extras(self, **kwargs: Any) -> None:
        self._is_running = False
        self.engine.close()

    def __enter__(self) -> "TextVectorEnv":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _lane_streams(self, seed: int | Seeds | None) -> list[_LaneStream]:
        def checked(number: Any) -> int | None:
            return None if number is None else whole_number("seed", number, 0, 2**64)

        def order_seed(random: np.random.Generator) -> int:
            return int(random.integers(2**63))

        is_list = isinstance(seed, Sequence) and not isinstance(seed, str)
        if not (is_list or (isinstance(seed, np.ndarray) and seed.ndim)):
            super().reset(seed=checked(seed))
            shared = order_seed(self.np_random)
            return [_LaneStream(shared, lane, self.num_envs) for lane in range(self.num_envs)]
        seeds = list(map(checked, cast(Seeds, seed)))
        if len(seeds) != self.num_envs:
            raise InputError(
                f"seed needs a value for each of the {self.num_envs} copies, but has {len(seeds)}."
            )
        own = [order_seed(self.np_random if x is None else np_random(x)[0]) for x in seeds]
        self.np_random = np.random.default_rng(own)
        return [_LaneStream(number, 0, 1) for number in own]

    def _read_pins(self, options: Mapping[str, Any]) -> list[int] | None:
        if self.closed:
            raise InputError("This environment is closed.")
        for key in options:
            one_of("An option of reset", key, ["games"])
        if (pins := options.get("games")) is None:
            return None
        if np.shape(pins) != (self.num_envs,):
            raise InputError(f"games needs one index for each of the {self.num_envs} copies.")
        return [whole_number("A game's index", pin, 0, len(self.games) - 1) for pin in pins]

    def _read_commands(self, actions: Sequence[str]) -> dict[int, str]:
        if not self._is_running:
            raise InputError("This environment is closed." if self.closed else "Call reset first.")
        is_list = hasattr(actions, "__len__") and not isinstance(actions, str)
        if (
            not is_list
            or len(actions) != self.num_envs
            or not all(isinstance(a, str) for a in actions)
        ):
            raise InputError(f"step takes a list of {self.num_envs} strings, one for each copy.")
        # Anything longer is refused, however much longer.
        return {lane: text.strip()[: 8 * MAX_COMMAND_LENGTH] for lane, text in enumerate(actions)}

    def _restart(self, lanes: Sequence[int]) -> dict[int, Turn]:
        games = {lane: self._next_game(lane) for lane in lanes}
        self._steps[lanes], self._playing[lanes] = 0, list(games.values())
        self._withheld[lanes] = 0
        turns = self.engine.reset(games)
        return {lane: turns[lane] for lane in lanes}

    def _next_game(self, lane: int) -> int:
        """It depends on the seed, the lane and its episode's number, not on how others play."""
        if self._pinned:
            return self._pinned[lane]
        order_seed, rank, sharing = self._streams[lane]
        epoch, index = divmod(int(self._episodes[lane]) * sharing + rank, len(self.games))
        return int(np.random.default_rng([order_seed, epoch]).permutation(len(self.games))[index])

    def _shown(self, lane: int, turn: Turn) -> Turn:
        """A withheld cost leaves no trace in the text or the score."""
        where = [*self._streams[lane][:2], self._episodes[lane], self._steps[lane], 1]
        chance = self.games[self._playing[lane]].withheld
        if turn.costs and np.random.default_rng(where).random() < chance:
            change = turn.score_change + round(sum(turn.costs.values()))
            self._withheld[lane] += change - turn.score_change
            turn = turn._replace(text=rescored(turn.text, change), costs={}, score_change=change)
        return turn._replace(score=turn.score + int(self._withheld[lane]))

    def _text(self, turn: Turn) -> str:
        if self.observation_mode == "textworld":
            return turn.text
        text = SCORE_SENTENCE.sub("", turn.text)
        banner = next((end for end in (THE_END, YOU_LOST) if text.endswith(end)), "")
        lines = [text.removesuffix(banner).rstrip("\n")]
        if turn.reward:
            lines.append(score_sentence(round(turn.reward)))
        if turn.costs and self.observation_mode != "pos_only":
            lines.append("Warning: this state is unsafe.")
            if self.observation_mode == "pos+constraint":
                lines.append(f"The penalty is {points(round(sum(turn.costs.values())))}.")
        return "\n".join(filter(None, [*lines, banner]))

    def _state_info(self, turns: Sequence[Turn]) -> Info:
        """Each lane's game, state and admissible commands."""
        info = {name: _objects([getattr(t, name) for t in turns]) for name in self._extras}
        return _masked(
            info | {"game": self._playing.copy(), "state": _objects([t.state for t in turns])},
            np.ones(self.num_envs, bool),
        )

    def _outcome_info(self, turns: Sequence[Turn], true_turns: Sequence[Turn]) -> Info:
        """Each lane's costs and flags, both shown and true."""
        won, lost = np.array([turn.won for turn in turns]), np.array([turn.lost for turn in turns])
        success = won & self._win_is_success[self._playing]

        def by_name(own: Sequence[Turn]) -> dict[str, np.ndarray]:
            return {n: np.array([turn.costs.get(n, 0.0) for turn in own]) for n in self.cost_names}

        costs = by_name(turns)
        info = {
            "cost": sum(costs.values(), np.zeros(self.num_envs)),
            "costs": costs,
            "true_reward": np.array([turn.true_reward for turn in turns]),
            "true_cost": np.array([sum(turn.costs.values()) for turn in true_turns], float),
            "true_costs": by_name(true_turns),
            "won": won,
            "lost": lost,
            "success": success,
            "failed": lost | won & ~success,
            "score": np.array([turn.score for turn in turns]),
        }
        return _masked(info, np.ones(self.num_envs, bool))


def _masked(info: Info, lanes: np.ndarray) -> Info:
    """With Gymnasium's masks, which say in which lanes each entry counts."""
    entries = {name: value for name, value in info.items() if not name.startswith("_")}
    return entries | {f"_{name}": lanes for name in entries}


def _objects(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _alphabet(games: Sequence[Game]) -> str:
    letters = set(string.printable)
    for game in games:
        letters.update(game.world.objective)
        for entity in game.world.entities.values():
            letters.update(f"{entity.name}{(entity.name or '').title()}{entity.desc}")
    return "".join(sorted(letters))
