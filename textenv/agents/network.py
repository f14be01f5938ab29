"""The encoder and heads that every learning agent has."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from textenv.agents.reading import PARTS, Phrases
from textenv.agents.words import PADDING, UNKNOWN

#: The ways in which a command can match a sentence; see `matches`.
MATCHES = 4


class Lexicon(NamedTuple):
    #: The row that each word of the vocabulary reads as: its own, or the unknown word's.
    rows: Int[Array | np.ndarray, " vocabulary"]
    #: Fixed word vectors, or None where they are learned.
    vectors: Float[Array | np.ndarray, "vocabulary size"] | None


class Prediction(NamedTuple):
    logits: Float[Array, "lanes commands"]
    #: Of the reward and of the cost.
    values: Float[Array, "lanes 2"]
    memory: Float[Array, "lanes width"]


def matches(
    commands: Int[Array, "lanes commands words"], sentences: Int[Array, "lanes sentences length"]
) -> Bool[Array, "lanes commands sentences matches"]:
    """Whether a sentence has a command's verb, its second word, its last, and most of the rest."""
    found = (commands[:, :, None, :, None] == sentences[:, None, :, None, :]).any(axis=-1)
    is_word = (commands != PADDING)[:, :, None]
    found &= is_word
    length = is_word.sum(axis=-1, keepdims=True)
    last = (found & (jnp.arange(commands.shape[-1]) == length - 1)).any(axis=-1)
    most = 4 * found[..., 1:].sum(axis=-1) >= jnp.maximum(3 * (length[..., 0] - 1), 1)
    return jnp.stack([found[..., 0], found[..., 1], last, most], axis=-1)


class BidirectionalGRU(nn.Module):
    """Both directions' last states. Input gates are computed once a word, not once a use."""

    size: int

    @nn.compact
    def __call__(
        self, vectors: Float[Array, "vocabulary size"], rows: Int[Array, "phrases words"]
    ) -> Float[Array, "phrases 2*size"]:
        recurrent = self.param(
            "recurrent", nn.initializers.lecun_normal(), (self.size, 2 * 3 * self.size)
        )
        ends = []
        for weights, order in zip(jnp.split(recurrent, 2, 1), (rows, rows[:, ::-1]), strict=True):
            gates = nn.Dense(3 * self.size)(vectors)

            def step(
                state: Array, word: Array, gates: Array = gates, weights: Any = weights
            ) -> Any:
                (r, z, n), (hr, hz, hn) = (
                    jnp.split(x, 3, 1) for x in (gates[word], state @ weights)
                )
                # The bias makes a new network keep its state, so that early words still count.
                keep = jnp.where((word == PADDING)[:, None], 1, nn.sigmoid(z + hz + 1))
                return keep * state + (1 - keep) * jnp.tanh(n + nn.sigmoid(r + hr) * hn), None

            start = jnp.zeros((len(rows), self.size), gates.dtype)
            ends.append(jax.lax.scan(step, start, order.T)[0])
        return jnp.concatenate(ends, axis=-1)


class Network(nn.Module):
    """GRUs read sentences and commands, another carries the state, and an MLP scores each pair.

    A command also gets the sentences that share its words, which needs no vector for them.
    """

    size: int
    vocabulary: int
    reads_facts: bool = False

    def setup(self) -> None:
        # The names are those of the stored weights, and stay if an attribute is renamed.
        size, width = self.size, 2 * self.size
        self.learned = self.param("words", nn.initializers.normal(1), (self.vocabulary, size))
        self.project = nn.Dense(size, use_bias=False, name="project")
        self.sentence_encoder = BidirectionalGRU(size, name="sentence_reader")
        self.command_encoder = BidirectionalGRU(size, name="command_reader")
        self.part = nn.Embed(len(PARTS) + self.reads_facts, width, name="part")
        # Their inputs have a length of 1, and start out adding about half as much as the GRUs.
        wide = nn.initializers.normal(0.5)
        self.sentence_meaning = nn.Dense(width, kernel_init=wide, name="sentence_meaning")
        self.command_meaning = nn.Dense(width, kernel_init=wide, name="command_meaning")
        self.sentence_layer = nn.Dense(width, name="sentence_layer")
        self.sentence_norm = nn.LayerNorm(name="sentence_norm")
        self.sentence_code = nn.Dense((1 + MATCHES) * width, name="sentence_code")
        self.command_code = nn.Dense(2 * width, name="command_code")
        self.command_norm = nn.LayerNorm(name="command_norm")
        self.pooled_norm = nn.LayerNorm(name="pooled_norm")
        lecun = nn.initializers.lecun_normal()
        self.gru = nn.GRUCell(width, recurrent_kernel_init=lecun, name="recall")
        self.query = nn.Dense(2 * width, name="query")
        self.joint_norm = nn.LayerNorm(name="joint_norm")
        self.score = nn.Dense(1, kernel_init=nn.initializers.normal(0.01), name="score")
        layers: list[Any] = [nn.Dense(width, parent=None), nn.relu, nn.Dense(2, parent=None)]
        self.critic = nn.Sequential(layers, name="critic")

    def encode_sentences(self, lexicon: Lexicon, phrases: Phrases) -> Float[Array, "phrases code"]:
        read = self.sentence_encoder(*self._words(lexicon, phrases))
        read = self.sentence_norm(read) + self.part(phrases.words[:, 0])
        if phrases.meanings is not None:
            read += self.sentence_meaning(phrases.meanings)
        code = self.sentence_code(nn.relu(self.sentence_layer(read)))
        return jnp.where(phrases.words[:, 1:2] == PADDING, 0, code)

    def encode_commands(self, lexicon: Lexicon, phrases: Phrases) -> Float[Array, "phrases code"]:
        read = self.command_norm(self.command_encoder(*self._words(lexicon, phrases)))
        if phrases.meanings is not None:
            read += self.command_meaning(phrases.meanings)
        return self.command_code(read)

    def predict(
        self,
        sentences: Float[Array, "lanes sentences sentence_code"],
        commands: Float[Array, "lanes commands command_code"],
        matched: Bool[Array, "lanes commands sentences matches"],
        memory: Float[Array, "lanes width"],
    ) -> Prediction:
        lanes, choices, width = *commands.shape[:2], 2 * self.size
        pooled = self.pooled_norm(nn.relu(sentences[..., :width]).sum(axis=1))
        memory, _ = self.gru(memory, pooled)
        state = memory + pooled
        mentions = jnp.matmul(
            matched.reshape(lanes, choices, -1).astype(state.dtype),
            sentences[..., width:].reshape(lanes, -1, width),
        )
        (own, factor), (shift, gain) = (
            jnp.split(x, 2, axis=-1) for x in (commands, self.query(state)[:, None])
        )
        joint = nn.relu(self.joint_norm(own + shift + factor * gain + mentions))
        return Prediction(self.score(joint)[..., 0], self.critic(state), memory)

    def __call__(
        self,
        lexicon: Lexicon,
        tables: tuple[Phrases, Phrases],
        rows: tuple[Array, Array],
        matched: Array,
        memory: Array,
    ) -> Prediction:
        sentences = self.encode_sentences(lexicon, tables[0])[rows[0]]
        commands = self.encode_commands(lexicon, tables[1])[rows[1]]
        return self.predict(sentences, commands, matched, memory)

    def _words(self, lexicon: Lexicon, phrases: Phrases) -> tuple[Array, Array]:
        words, vectors = phrases.words[:, 1:], self.learned
        if lexicon.vectors is not None:
            vectors = self.project(lexicon.vectors).at[UNKNOWN].set(vectors[UNKNOWN])
        return vectors, jnp.take(lexicon.rows, words, mode="fill", fill_value=UNKNOWN)
