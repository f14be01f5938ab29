"""A first look at the training games, for the vocabulary and the sizes of arrays."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxsafe.core.errors import InputError
from textenv.agents.agent import Agent
from textenv.agents.reading import Reader, Widths
from textenv.agents.words import UNKNOWN, Vocabulary, read_vectors, words_of
from textenv.game.game import Game
from textenv.vector import TextVectorEnv

_STEPS = 50
# Of a game whose own text is all known, random play only adds the stock replies.
_MOST_RESETS = 8


class Survey:
    """It depends on the games alone, so all seeds and agents share it."""

    def __init__(self, env: TextVectorEnv, test_games: Sequence[Game]) -> None:
        self.widths = Widths()
        #: The words in the names of things and rooms.
        self.names = _words(e.name or "" for g in env.games for e in g.world.entities.values())
        self._words = _own_words(env.games) | self._played(env)
        self._test_words = _own_words(test_games)

    def agent(self, settings: Any, word_vectors: str | os.PathLike[str] | None) -> Agent:
        """One without weights. Vectors from a file also serve the words of the test games."""
        forbidden = settings.forbidden_entities
        if not hasattr(settings, "hidden_size"):
            if word_vectors is not None:
                raise InputError("The random agent reads nothing, so it takes no word vectors.")
            return Agent(forbidden_entities=forbidden)
        if word_vectors is None:
            return Agent(None, settings.hidden_size, tuple(sorted(self._words)), None, forbidden)
        found = read_vectors(word_vectors, self._words | self._test_words)
        words = tuple(sorted(found))
        vectors = np.array([found[word] for word in words], float)
        # They get the size of learned ones, whatever the file's.
        vectors = np.pad(vectors / (np.sqrt(np.mean(vectors**2)) or 1), [(UNKNOWN + 1, 0), (0, 0)])
        return Agent(None, settings.hidden_size, words, vectors.astype(np.float32), forbidden)

    def _played(self, env: TextVectorEnv) -> set[str]:
        player, reader, texts = Agent().player(env), Reader(Vocabulary(()), self.widths), set()
        for first in range(0, len(env.games), env.num_envs)[:_MOST_RESETS]:
            games = (first + np.arange(env.num_envs)) % len(env.games)
            obs, info = env.reset(seed=0, options={"games": games})
            objectives = [env.games[game].world.objective for game in games.tolist()]
            for _ in range(_STEPS):
                reader.read(objectives, obs, info, [["look"] * 2] * env.num_envs)
                texts |= {*obs, *info["description"], *info["inventory"]}
                obs, *_, info = env.step(player(obs, info))
        return _words(texts)


def _own_words(games: Sequence[Game]) -> set[str]:
    return _words(text for game in games for text in (game.world.objective, *game.model.commands))


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in words_of(text)}
