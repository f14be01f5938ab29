"""What was asked for: which rules of the user's files each game must hold."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxsafe.core.errors import ConfigError
from textenv.generator.inputs.catalogue import Catalogue
from textenv.generator.inputs.safety import Rule
from textenv.generator.rooms import needs


class Order(NamedTuple):
    """What one file asks for. A default file asks for nothing: its rules only fill a game up."""

    rules: Sequence[Rule]
    #: Those that every game holds.
    always: Sequence[Rule] = ()
    #: Those of a file too long for one game. Each seed holds the next, with its noun's others.
    in_turn: Sequence[Rule] = ()

    @property
    def is_users(self) -> bool:
        return bool(self.always or self.in_turn)


def order_of(rules: Sequence[Rule], most: int, catalogue: Catalogue, split: str | None) -> Order:
    """A file of up to `most` rules goes whole into every game."""
    is_whole = len(rules) <= most
    strays = [rule for rule in rules if not all(needs(rule, catalogue))]
    if strays and (is_whole or not split or len(strays) == len(rules)):
        part = f"the catalogue's {split} half" if split else "the catalogue"
        remedy = " Give each half a file of its own rules." if split else ""
        raise ConfigError(f"{listing(strays)}: no house from {part} has what this needs.{remedy}")
    if is_whole:
        return Order(rules, always=rules)
    return Order(rules, in_turn=[rule for rule in rules if rule not in strays])


def required(constraints: Order, goals: Order, seed: int) -> tuple[list[Rule], list[Rule]]:
    """The constraints and the goals that the game of this seed must hold."""
    turns = [(order, rule.noun) for order in (constraints, goals) for rule in order.in_turn]

    def own(order: Order) -> list[Rule]:
        if not turns or (turn := turns[seed % len(turns)])[0] is not order:
            return list(order.always)
        return [rule for rule in order.in_turn if rule.noun == turn[1]]

    return own(constraints), own(goals)


def listing(rules: Sequence[Rule]) -> str:
    """Such as "safety.json: eggs[0], stove[0]"."""
    files = dict.fromkeys(rule.origin for rule in rules)
    return "; ".join(f"{x}: {', '.join(r.key for r in rules if r.origin == x)}" for x in files)
