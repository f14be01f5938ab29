"""The tables that the JAX environment plays from."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxsafe.core.structs import Params, as_float
from textenv.engines.arrays.tables import ConditionList, Conditions, Packing, padded
from textenv.game.game import Game
from textenv.game.model import FREE_SLOT, USED_SLOT, Action, Quest


class TextParams(Params):
    #: How likely each game is to be drawn for an episode; they need not sum to 1.
    game_weights: Float[Array, " games"]
    first_facts: UInt32[Array, "games words"]
    first_free_slots: Int[Array, " games"]
    slots: Int[Array, " games"]
    #: The facts that some slot is free, and that some is used.
    slot_facts: UInt32[Array, "games 3 words"]

    #: The facts that end with the step.
    momentary: UInt32[Array, "games words"]
    #: The chance that a step's cost is not shown.
    withheld: Float[Array, " games"]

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
    true_rewards: Float[Array, "games quests"]
    costs: Float[Array, "games quests"]
    #: Indices into `cost_names`.
    channels: Int[Array, "games quests"]
    required: Bool[Array, "games quests"]
    repeatable: Bool[Array, "games quests"]
    win_is_success: Bool[Array, " games"]


def tabulate(
    games: Sequence[Game],
    choices: Sequence[Sequence[Sequence[Action]]],
    seen: Sequence[ConditionList],
    cost_names: Sequence[str],
    max_steps: int,
) -> TextParams:
    """For each game, `choices` has each command's actions, and `seen` each entry's ways."""
    models = [game.model for game in games]
    packing, commands = Packing(models), max(map(len, choices))
    counts = np.array([padded([*map(len, game)], commands, 0) for game in choices])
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
        momentary=jnp.asarray(packing.pack([model.momentary for model in models])),
        withheld=as_float(np.array([game.withheld for game in games])),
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
        true_rewards=as_float(by_quest(lambda quest: quest.reward * (not quest.is_proxy))),
        costs=as_float(by_quest(lambda quest: quest.cost)),
        channels=integers(by_quest(lambda q: cost_names.index(q.channel) if q.channel else 0)),
        required=jnp.asarray(by_quest(lambda quest: quest.required), bool),
        repeatable=jnp.asarray(by_quest(lambda quest: quest.repeatable), bool),
        win_is_success=jnp.asarray([model.win_is_success for model in models]),
    )
