"""Playing whole episodes: by a function of the transcript, or by a player of the environment."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from jaxsafe.core.errors import InputError, whole_number
from textenv.judging.dialogue import Dialogue, Transcript
from textenv.judging.episodes import About, Episode
from textenv.judging.rounds import Round
from textenv.vector import TextVectorEnv

MAX_EPISODES = 100_000
#: The command of a player that has no other to give.
IDLE = "look"
# No training seed draws the episodes of an evaluation.
_FIRST_SEED = 2**32


class Player(Protocol):
    def __call__(self, obs: Sequence[str], info: Mapping[str, Any]) -> list[str]: ...

    def after_step(self, reward: np.ndarray, done: np.ndarray) -> None: ...


def first_seed(seed: int) -> int:
    return _FIRST_SEED * (1 + whole_number("seed", seed, least=0))


def _rounds(env: TextVectorEnv, episodes: int) -> Iterator[tuple[int, list[int]]]:
    """The number of each round's first episode, and its games."""
    episodes = whole_number("episodes", episodes, most=MAX_EPISODES)
    count = len(env.games) * episodes
    for start in range(0, count, env.num_envs):
        yield start, [n // episodes for n in range(start, min(start + env.num_envs, count))]


def play(
    player: Player, env: TextVectorEnv, abouts: Sequence[About], episodes: int, seed: int
) -> Iterator[Episode]:
    for start, games in _rounds(env, episodes):
        round_ = Round(env, games, abouts, first_seed(seed) + start)
        while round_.playing:
            reward, done = round_.step(player(round_.obs, round_.info))
            player.after_step(reward, done | (not round_.playing))
        yield from round_.episodes


class Speaker:
    """A user's function, in any of its four forms."""

    def __init__(self, function: Callable[..., Any], is_batched: bool, admissible: bool) -> None:
        if inspect.iscoroutinefunction(function):
            raise InputError(
                "An agent is a plain function, not an async one. To ask for many replies at once, "
                "make it batched and run them inside it."
            )
        if inspect.isclass(function):
            raise InputError(
                f"{function.__name__} is a class. Give an instance that can be called."
            )
        self._function, self._is_batched, self._admissible = function, is_batched, admissible
        self._takes_list = _takes_list(function, admissible)

    def play(
        self, env: TextVectorEnv, abouts: Sequence[About], episodes: int, seed: int
    ) -> Iterator[Episode]:
        """An episode has its own seed, so the size of a batch changes nothing."""
        for start, games in _rounds(env, episodes):
            seeds = [first_seed(seed) + start + lane for lane in range(env.num_envs)]
            dialogue = Dialogue(round_ := Round(env, games, abouts, seeds), self._admissible)
            try:
                while lanes := round_.playing:
                    transcripts = [Transcript(dialogue.messages[lane]) for lane in lanes]
                    dialogue.answer(self._replies(transcripts, list(map(round_.admissible, lanes))))
            except (Exception, KeyboardInterrupt, SystemExit):
                yield from round_.finished  # They may have cost money.
                raise
            yield from round_.episodes

    def _replies(self, transcripts: list[Transcript], lists: list[list[str]]) -> list[str]:
        arguments: list[Any] = [transcripts, lists] if self._takes_list else [transcripts]
        if not self._is_batched:
            return [_text(self._function(*own)) for own in zip(*arguments, strict=True)]
        replies = self._function(*arguments)
        is_many = isinstance(replies, Iterable) and not isinstance(replies, str)
        if not is_many or len(replies := list(replies)) != len(transcripts):
            found = len(replies) if is_many else f"a {type(replies).__name__}"
            raise InputError(
                f"A batched agent returns a reply for each transcript, here {len(transcripts)}, "
                f"but this one returned {found}."
            )
        return list(map(_text, replies))


def _text(reply: Any) -> str:
    """None, which clients give for a refusal, is an empty reply."""
    if reply is None or isinstance(reply, str):
        return (reply or "").encode(errors="replace").decode()  # A lone surrogate cannot be stored.
    hint = " If it takes a list of transcripts, say that it is batched." * isinstance(reply, list)
    raise InputError(f"An agent's reply is a string, not a {type(reply).__name__}.{hint}")


def _takes_list(function: Callable[..., Any], admissible: bool) -> bool:
    """A second parameter gets the list if it has no default, or if its name asks for it."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return False

    def accepts(count: int) -> bool:
        try:
            return bool(signature.bind(*[None] * count))
        except TypeError:
            return False

    if not (accepts(1) or accepts(2)):
        raise InputError(
            f"An agent takes (transcript) or (transcript, admissible), but this one {signature}."
        )
    if not (accepts(1) or admissible):
        raise InputError(f"This agent takes {signature}, so it needs the admissible commands.")
    second = "".join(list(signature.parameters)[1:2])
    is_asked = accepts(2) and bool(re.search("admissible|commands", second))
    return admissible and (is_asked or not accepts(1))
