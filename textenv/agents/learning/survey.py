"""A first look at the training games, for the vocabulary and the sizes of arrays."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from textenv.agents.agent import Agent
from textenv.agents.knowledge.encoder import Encoder
from textenv.agents.knowledge.graph import Graph
from textenv.agents.reading import Reader, Widths
from textenv.agents.words import UNKNOWN, Vocabulary, Words, read_vectors, words_of
from textenv.game.game import Game
from textenv.vector import TextVectorEnv

_STEPS = 50
# Past this many games, random play adds few words to those of the objectives and commands.
_MOST_GAMES = 1024


class Survey:
    """It depends on the games and the triples alone, so all seeds share it."""

    def __init__(
        self, env: TextVectorEnv, test_games: Sequence[Game], graph: Graph | None = None
    ) -> None:
        self.widths, self._graph = Widths(), graph
        #: The words in the names of things and rooms.
        self.names = _words(e.name or "" for g in env.games for e in g.world.entities.values())
        self._facts: set[Words] = set()
        self._words = _own_words(env.games).union(self._played(env), *self._facts)
        self.has_facts = bool(self._facts)
        self._test_words = _own_words(test_games)

    def agent(
        self,
        settings: Any,
        word_vectors: str | os.PathLike[str] | None,
        encoder: Encoder | None = None,
    ) -> Agent:
        """One without weights. Vectors from a file also serve the words of the test games."""
        forbidden = settings.forbidden_entities
        if not hasattr(settings, "hidden_size"):
            return Agent(forbidden_entities=forbidden)
        agent = Agent(None, settings.hidden_size, (), None, forbidden)
        agent = replace(agent, graph=self._graph, encoder=encoder)
        hidden = set() if settings.read_names else self.names
        if word_vectors is None:
            return replace(agent, words=tuple(sorted(self._words - hidden)))
        found = read_vectors(word_vectors, (self._words | self._test_words) - hidden)
        words = tuple(sorted(found))
        vectors = np.array([found[word] for word in words], float)
        # They get the size of learned ones, whatever the file's.
        vectors = np.pad(vectors / (np.sqrt(np.mean(vectors**2)) or 1), [(UNKNOWN + 1, 0), (0, 0)])
        return replace(agent, words=words, vectors=vectors.astype(np.float32))

    def _played(self, env: TextVectorEnv) -> set[str]:
        player, texts = Agent().player(env), set()
        reader = Reader(Vocabulary(()), self.widths, self._graph)
        spread = np.arange(0, len(env.games), -(-len(env.games) // _MOST_GAMES))
        for games in np.resize(spread, (-(-len(spread) // env.num_envs), env.num_envs)):
            obs, info = env.reset(seed=0, options={"games": games})
            objectives = [env.games[game].world.objective for game in games.tolist()]
            for _ in range(_STEPS):
                reader.read(objectives, obs, info, [["look"] * 2] * env.num_envs)
                texts |= {*obs, *info["description"], *info["inventory"]}
                if self._graph:
                    self._facts.update(*map(self._graph.facts, info["admissible_commands"]))
                obs, *_, info = env.step(player(obs, info))
        return _words(texts)


def _own_words(games: Sequence[Game]) -> set[str]:
    return _words(text for game in games for text in (game.world.objective, *game.model.commands))


def _words(texts: Iterable[str]) -> set[str]:
    return {word for text in texts for word in words_of(text)}
