"""An agent, and the player that steps it through a vector environment."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsafe.algorithms.components.distributions import Categorical
from jaxsafe.core.errors import InputError
from jaxsafe.core.structs import PyTree
from textenv.agents.knowledge.encoder import Encoder
from textenv.agents.knowledge.graph import Graph
from textenv.agents.network import MATCHES, Lexicon, Network, Prediction, matches
from textenv.agents.reading import Phrases, PhraseTable, Reader, Reading, Widths, padded
from textenv.agents.words import COMMAND_WORDS, SENTENCE_WORDS, Vocabulary, words_of
from textenv.judging.players import IDLE
from textenv.sources import DEFAULT_RULES
from textenv.vector import TextVectorEnv

# Phrases are encoded in chunks of one size.
_CHUNK = 32
# A player that has met this many phrases starts a new reader.
_MOST_PHRASES = 2**14


@dataclass(frozen=True, eq=False)
class Agent:
    """A stochastic text policy. Without `weights`, it picks admissible commands uniformly."""

    weights: PyTree = field(default=None, repr=False)
    hidden_size: int = 0
    words: tuple[str, ...] = field(default=(), repr=False)
    vectors: np.ndarray | None = field(default=None, repr=False)
    #: A command that names one of these becomes `look`.
    forbidden_entities: tuple[str, ...] = ()
    #: Those that it was trained under, and is evaluated under unless others are named.
    rules: str = DEFAULT_RULES
    graph: Graph | None = field(default=None, repr=False)
    encoder: Encoder | None = field(default=None, repr=False)

    @property
    def network(self) -> Network:
        return Network(self.hidden_size, Vocabulary(self.words).rows, self.graph is not None)

    @property
    def lexicon(self) -> Lexicon:
        return Lexicon(np.arange(self.network.vocabulary, dtype=np.int32), self.vectors)

    def player(self, env: TextVectorEnv, seed: int = 0) -> "Player":
        """Return a callable from `(obs, info)` to commands. Call its `after_step` after each step.

        `env` must be made with `description=True` and `inventory=True`.
        """
        return Player(self, env, seed, Widths())

    def first_weights(self, seed: int) -> PyTree:
        meanings = self.encoder and np.zeros((1, self.encoder.size), np.float32)
        return _first_weights(self.network, jax.random.key(seed), self.lexicon, meanings)


class Decision(NamedTuple):
    """What a learner needs of one step, for each lane."""

    reading: Reading
    matched: np.ndarray
    #: Before the step.
    memory: np.ndarray
    choice: Any
    log_prob: np.ndarray
    values: np.ndarray


class Player:
    """Call it with each observation for the commands, and tell `after_step` what they earned."""

    def __init__(self, agent: Agent, env: TextVectorEnv, seed: int, widths: Widths) -> None:
        self._objectives = [game.world.objective for game in env.games]
        self._vocabulary, self._widths = Vocabulary(agent.words), widths
        self._random = np.random.default_rng(seed)
        self._memory = np.zeros((env.num_envs, 2 * agent.hidden_size), np.float32)
        self._rewarded: list[dict[str, None]] = [{} for _ in range(env.num_envs)]
        self._forbidden = [f" {' '.join(words_of(name))} " for name in agent.forbidden_entities]
        self._network, self._knowledge = agent.network, (agent.graph, agent.encoder)
        self.use(agent.weights, agent.lexicon)

    def __copy__(self) -> "Player":
        return deepcopy(self)  # A shallow copy would share its random draws and what it has read.

    def use(self, weights: PyTree, lexicon: Lexicon, epsilon: float = 0.0) -> None:
        """Go on with other weights, and with a new `reader`."""
        self._weights, self._lexicon, self._epsilon = weights, jax.device_put(lexicon), epsilon
        self.reader = Reader(self._vocabulary, self._widths, *self._knowledge)
        self._codes: dict[str, tuple[int, Any]] = {}

    def __call__(self, obs: Sequence[str], info: Mapping[str, Any]) -> list[str]:
        choices = info["admissible_commands"]
        if self._weights is None:
            return self._send(choices, [self._random.integers(len(c) or 1) for c in choices])
        if len(self.reader.sentences.table) > _MOST_PHRASES:
            self.use(self._weights, self._lexicon)
        return self.decide(obs, info)[0]

    def decide(self, obs: Sequence[str], info: Mapping[str, Any]) -> tuple[list[str], Decision]:
        reading, matched, prediction = self._predict(obs, info)
        choice = np.argmax(
            prediction.logits + self._random.gumbel(size=prediction.logits.shape), axis=1
        )
        log_prob = prediction.logits[np.arange(len(choice)), choice]
        decision = Decision(reading, matched, self._memory, choice, log_prob, prediction.values)
        self._memory = prediction.memory
        return self._send(info["admissible_commands"], choice), decision

    def values(self, obs: Sequence[str | None], info: Mapping[str, Any]) -> np.ndarray:
        """Those of the next observation, without moving on to it."""
        return self._predict(obs, info)[2].values

    def after_step(self, reward: np.ndarray, done: np.ndarray) -> None:
        for lane in np.flatnonzero(np.asarray(reward) > 0):
            self._rewarded[lane][self._sent[lane]] = None
        for lane in np.flatnonzero(done):
            self._rewarded[lane] = {}
        self._memory = np.where(np.asarray(done)[:, None], np.float32(0), self._memory)

    def _send(self, choices: Sequence[Sequence[str]], chosen: Any) -> list[str]:
        chosen = [own[i] if len(own) else IDLE for own, i in zip(choices, chosen, strict=True)]
        self._sent = [IDLE if self._is_forbidden(command) else command for command in chosen]
        return self._sent

    def _is_forbidden(self, command: str) -> bool:
        return any(name in f" {' '.join(words_of(command))} " for name in self._forbidden)

    def _predict(self, obs: Sequence[str | None], info: Mapping[str, Any]) -> Any:
        if not {"description", "inventory"} <= info.keys():
            raise InputError("An agent needs textenv.make(..., description=True, inventory=True).")
        objectives = [self._objectives[game] for game in info["game"]]
        reading = self.reader.read(objectives, obs, info, list(map(list, self._rewarded)))
        tables = (self.reader.sentences, self.reader.commands)
        methods = ("encode_sentences", "encode_commands")
        codes = [self._encoded(m, b)[r] for m, b, r in zip(methods, tables, reading, strict=True)]
        words = [phrases.table[rows, 1:] for phrases, rows in zip(tables, reading, strict=True)]
        arrays = (self._weights, *codes, *words, self._memory, self._epsilon)
        return reading, *jax.device_get(_predict(self._network, *arrays))

    def _encoded(self, method: str, phrases: PhraseTable) -> np.ndarray:
        """The code of each phrase. Only new phrases are encoded."""
        table, (count, codes) = phrases.table, self._codes.get(method, (0, None))
        for start in range(count, len(table), _CHUNK):
            chunk = phrases.take(np.arange(start, min(start + _CHUNK, len(table))), _CHUNK)
            new = np.asarray(_encode(self._network, method, self._weights, self._lexicon, chunk))
            if codes is None or len(codes) < start + _CHUNK:
                codes = padded(new if codes is None else codes, 2 * (start + _CHUNK))
            codes[start : start + _CHUNK] = new
        self._codes[method] = (len(table), codes)
        return codes


def policy_of(prediction: Prediction, allowed: Array, epsilon: Any) -> Categorical:
    """The network's choice among the admissible commands, or a uniform one with `epsilon`."""
    own = jax.nn.softmax(Categorical.among(prediction.logits, allowed).logits)
    mixed = (1 - epsilon) * own + epsilon / jnp.maximum(allowed.sum(axis=-1, keepdims=True), 1)
    return Categorical.among(jnp.log(mixed + 1e-30), allowed)


@partial(jax.jit, static_argnums=0)
def _first_weights(network: Network, key: Array, lexicon: Lexicon, meanings: Any) -> PyTree:
    widths = (SENTENCE_WORDS, COMMAND_WORDS)
    tables = [Phrases(jnp.zeros((1, 1 + words), int), meanings) for words in widths]
    rows, matched = jnp.zeros((1, 1), int), jnp.zeros((1, 1, 1, MATCHES), bool)
    memory = jnp.zeros((1, 2 * network.size), jnp.float32)
    return network.init(key, lexicon, tables, (rows, rows), matched, memory)


@partial(jax.jit, static_argnums=(0, 1))
def _encode(network: Network, method: str, weights: PyTree, lexicon: Lexicon, rows: Phrases) -> Any:
    return network.apply(weights, lexicon, rows, method=method)


@partial(jax.jit, static_argnums=0)
def _predict(network: Network, weights: PyTree, *arrays: Any) -> tuple[Array, Prediction]:
    sentences, commands, sentence_words, command_words, memory, epsilon = arrays
    matched = matches(command_words, sentence_words)
    prediction: Any = network.apply(weights, sentences, commands, matched, memory, method="predict")
    policy = policy_of(prediction, command_words[..., 0] > 0, epsilon)
    return matched, prediction._replace(logits=policy.logits)
