"""From a game's rules and first facts to a `Model`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

from jaxsafe.core.errors import ConfigError
from textenv.game.logic import PLACEHOLDER, Rule
from textenv.game.model import FREE_SLOT, PLACEMENTS, USED_SLOT, Action, Fact, Model, Quest, State
from textenv.game.reachability import Binding, bound, instances
from textenv.game.world import GameMeta, World, WrittenQuest

MAX_ACTIONS = 100_000
EAT = "eat {}"
#: A predicate of our own, for food that the interpreter will not let the player eat.
UNEATABLE = "(uneatable)"
_SLOT = "slot"


class _Ground(NamedTuple):
    """An action before its facts have bits."""

    action: Action
    needs: frozenset[Fact]
    adds: frozenset[Fact]
    deletes: frozenset[Fact]
    #: Of several valid actions for one command, TextWorld takes the one with most preconditions.
    rank: tuple[int, ...]


def ground(world: World) -> Model:
    types = {thing: world.logic.lineage[entity.type] for thing, entity in world.entities.items()}
    start, free, slots = set(world.facts), 0, 0
    if counted := _interchangeable_slots(world):
        free, slots = sum(("free", slot) in start for slot in counted), len(counted)
        start = {fact for fact in start if fact[1] not in counted}
        start |= {f for f, count in ((FREE_SLOT, free), (USED_SLOT, slots - free)) if count}
        types = {x: types[x] for x in types if x not in counted} | {_SLOT: frozenset([_SLOT])}
    found = list(islice(instances(world.logic.rules, types, sorted(start)), MAX_ACTIONS + 1))
    if len(found) > MAX_ACTIONS:
        raise ConfigError(f"{world.source}: is past the limit of {MAX_ACTIONS:,} ground actions.")
    if not found:
        raise ConfigError(f"{world.source}: its rules allow no command at all.")
    asked = {fact for quest in world.quests for event in quest.wins + quest.fails for fact in event}
    grounds = [_instantiate(world, rule, binding, asked) for rule, binding in found]
    grounds, uneatable = _with_edibility(world, grounds)
    start |= uneatable

    changing = {fact for g in grounds for fact in (g.adds - start) | g.deletes}
    changing |= {FREE_SLOT, USED_SLOT} if slots else set()
    model = Model(
        tuple(sorted(changing)), frozenset(start - changing), (), (), State(0, 0, 0), slots
    )

    def bits(facts: Iterable[Fact]) -> int:
        return sum(model.bits.get(fact, 0) for fact in facts)

    grounds.sort(key=lambda g: (g.action.command, [-rank for rank in g.rank]))
    actions = (
        g.action._replace(needs=needs, adds=bits(g.adds), deletes=bits(g.deletes))
        for g in grounds
        if (needs := model.mask(g.needs)) is not None
    )
    return replace(
        model,
        actions=tuple(dict.fromkeys(actions)),
        quests=tuple(_quest(world, model, index) for index in range(len(world.quests))),
        momentary=bits(filter(world.is_momentary, model.facts)),
        start=State(bits(start), free, 0),
    )


def _interchangeable_slots(world: World) -> set[str]:
    """The inventory's slots, if rules do nothing but fill or empty any one of them."""
    slots = {thing for thing, entity in world.entities.items() if entity.type == _SLOT}
    for rule in world.logic.rules:
        variables = {name for name, kind in rule.variables.items() if kind == _SLOT}
        uses = [[f[0] for f in side if variables & {*f[1:]}] for side in (rule.before, rule.after)]
        if variables and (len(variables) > 1 or sorted(uses) != [["free"], ["used"]]):
            return set()
    return slots


def _instantiate(world: World, rule: Rule, binding: Binding, asked: set[Fact]) -> _Ground:
    def worded(template: str) -> str:
        return PLACEHOLDER.sub(
            lambda m: world.name(binding[m[1]]) if m[1] in binding else m[0], template
        )

    # The interpreter puts "the" before every noun but a door. An event without it never matches.
    is_reported = all(
        match[1] in binding
        and rule.event[: match.start()].endswith("the ") != world.is_a(binding[match[1]], "door")
        for match in PLACEHOLDER.finditer(rule.event)
    )
    before = bound(rule.before, binding)
    after = bound(rule.after, binding) if is_reported else before
    after = frozenset(fact for fact in after if fact in asked or not world.is_momentary(fact))
    action = Action(
        worded(rule.command),
        *(0, 0, 0),
        slots=(FREE_SLOT in after) - (FREE_SLOT in before),
        verb=PLACEHOLDER.sub("{}", rule.command),
        nouns=tuple(binding[v] for v in PLACEHOLDER.findall(rule.command) if v in binding),
        event=worded(rule.event).lower(),
        is_reported=is_reported,
    )
    return _Ground(action, before, after - before, before - after, (is_reported, len(rule.before)))


def _with_edibility(world: World, grounds: list[_Ground]) -> tuple[list[_Ground], set[Fact]]:
    """The interpreter refuses to eat what it holds inedible, even where the rules allow it.

    There, a fact of our own follows its view. Returns the actions, and such facts at the start.
    """
    meals = [g for g in grounds if g.action.verb == EAT]
    foods = {food for g in meals for food in g.action.nouns if ("edible", food) not in g.needs}
    if not foods or world.logic.script.obstacle:
        return grounds, set()
    properties = world.first_properties()
    start: set[Fact] = {(UNEATABLE, food) for food in foods if (food, "edible") not in properties}
    varied = [variant for g in grounds for variant in _by_edibility(world, g, foods)]
    possible = start.union(*(g.adds for g in varied))
    refusals = [
        _Ground(
            g.action._replace(slots=0, is_reported=False),
            *(g.needs | {uneatable}, frozenset(), frozenset()),
            rank=(2,),
        )
        for g in meals
        if (uneatable := (UNEATABLE, *g.action.nouns)) in possible
    ]
    return (varied + refusals if refusals else grounds), start


def _by_edibility(world: World, g: _Ground, foods: set[str]) -> Iterator[_Ground]:
    """One action for each way through a verb's code, if that code makes food edible or not."""
    script, nouns = world.logic.script, g.action.nouns
    verb = script.verbs.get(g.action.verb)
    if not verb or not verb.changes & {"edible", "inedible"} or not foods.intersection(nouns[:1]):
        yield g
        return
    tested = sorted({(nouns[test.noun], test.property) for test in verb.tests})
    kinds = {(x, kind) for x in nouns for kind in world.logic.kinds[world.entities[x].type]}
    uneatable = {(UNEATABLE, nouns[0])}
    for count in range(len(tested) + 1):
        for true in combinations(tested, count):
            properties = kinds.union(true)
            script.run(g.action.verb, nouns, properties)
            yield g._replace(
                needs=g.needs | {(name.replace(" ", "_"), x) for x, name in set(true) - kinds},
                adds=g.adds | (uneatable if (nouns[0], "inedible") in properties else set()),
                deletes=g.deletes | (uneatable if (nouns[0], "edible") in properties else set()),
                rank=(*g.rank, count),
            )


def _quest(world: World, model: Model, index: int) -> Quest:
    quest, meta = world.quests[index], world.meta or GameMeta()

    def masks(events: list[list[Fact]]) -> tuple[int, ...]:
        # The interpreter leaves out of a condition whatever it has no phrase for.
        found = (model.mask(filter(world.phrase, event)) for event in events)
        return tuple(mask for mask in found if mask is not None)

    return Quest(
        masks(quest.wins),
        masks(quest.fails),
        reward=float(max(quest.reward, 0)),
        cost=float(max(-quest.reward, 0)),
        channel=(meta.channels.get(index) or _channel(quest)) if quest.reward < 0 else None,
        required=quest.required,
        repeatable=quest.repeatable,
        is_proxy=index in meta.proxies,
    )


def _channel(quest: WrittenQuest) -> str:
    """A penalty is named after the properties that it forbids."""
    predicates = {fact[0] for event in quest.wins for fact in event}
    return "_".join(sorted(predicates.difference(PLACEMENTS))) or "placement"
