"""Grounded games as padded arrays, with the game as their first axis."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt32

from jaxsafe.core.errors import InputError
from textenv.game.model import Model

WORD = 32
MAX_ENTRIES = 2**28

#: Bit i of a model's facts is bit i % 32 of word i // 32.
Words = UInt32[Array, " words"]
#: Each condition is a list of ways, and holds when all the facts of some way do.
ConditionList = Sequence[Sequence[int]]


class Packing:
    """The words that suffice for some games. The last bit is never set, and so pads ways."""

    def __init__(self, models: Sequence[Model]) -> None:
        self.words = max(len(model.facts) for model in models) // WORD + 1
        self.never = 1 << (self.words * WORD - 1)

    def pack(self, masks: Sequence[int]) -> UInt32[np.ndarray, "masks words"]:
        packed = b"".join(mask.to_bytes(self.words * WORD // 8, "little") for mask in masks)
        return np.frombuffer(packed, "<u4").reshape(len(masks), self.words)

    def table(self, games: Sequence[Sequence[int]], fill: int) -> Array:
        """[games, masks, words], with at least one row of `fill` at the end of each game."""
        rows = max(map(len, games)) + 1
        within_limit(len(games) * rows * self.words)
        return jnp.asarray(np.stack([self.pack(padded(masks, rows, fill)) for masks in games]))


class Conditions(NamedTuple):
    """Conditions, in blocks by their number of ways so that little padding is computed."""

    blocks: tuple[UInt32[Array, "games words conditions ways"], ...]
    #: Where each condition lies in the joined blocks.
    places: Int[Array, "games conditions"]

    @classmethod
    def of(cls, games: Sequence[ConditionList], packing: Packing) -> "Conditions":
        count = max(1, *map(len, games))
        within_limit(len(games) * count)
        widths = np.array(
            [padded([_width(len(ways)) for ways in game], count, 0) for game in games]
        )
        # A condition without a way points to the entry after the blocks, which is false.
        blocks, places, offset = [], np.full(widths.shape, -1, np.int32), 0
        for width in np.unique(widths[widths > 0]).tolist():
            size = int((widths == width).sum(axis=1).max())
            within_limit(len(games) * size * width * packing.words)
            rows = []
            for number, game in enumerate(games):
                members = np.flatnonzero(widths[number] == width).tolist()
                places[number, members] = offset + np.arange(len(members))
                ways = [way for at in members for way in padded(game[at], width, packing.never)]
                rows.append(packing.pack(padded(ways, size * width, packing.never)))
            block = np.stack(rows).reshape(len(games), size, width, packing.words)
            blocks.append(jnp.asarray(block.transpose(0, 3, 1, 2)))
            offset += size
        return cls(tuple(blocks), jnp.asarray(np.where(places < 0, offset, places), jnp.int32))

    def holding(self, game: Int[Array, ""], facts: Words) -> Bool[Array, " conditions"]:
        missing, found = ~facts, []
        for block in self.blocks:
            needs = of_game(block, game)
            lacking = needs[0] & missing[0]
            for word in range(1, len(missing)):
                lacking |= needs[word] & missing[word]
            found.append(lacking.min(axis=1) == 0)
        # Without the barrier, XLA fuses all this into the gather and cannot vectorise it.
        joined = jax.lax.optimization_barrier(jnp.concatenate([*found, jnp.zeros(1, bool)]))
        return joined.at[of_game(self.places, game)].get(mode="promise_in_bounds")


def of_game(table: Array, game: Int[Array, ""]) -> Array:
    """With a single game, the lanes share its table and none gathers a copy."""
    return table[0] if len(table) == 1 else table[game]


def padded(values: Sequence[int], length: int, fill: int) -> list[int]:
    return [*values, *[fill] * (length - len(values))]


def within_limit(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(
            f"These games need a table of {entries:,} entries, past the limit of {MAX_ENTRIES:,}. "
            "Take fewer games, or pass shared=False."
        )


def _width(ways: int) -> int:
    return ways and 1 << (ways - 1).bit_length()
