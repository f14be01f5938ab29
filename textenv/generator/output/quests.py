"""A draft's goals and constraints as TextWorld's quests, and the objective that announces them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from math import prod
from typing import NamedTuple

from textenv.game.model import PLAYER, Fact
from textenv.game.prose import listed
from textenv.game.world import WrittenQuest
from textenv.generator.drafting.draft import BoundRule, Draft
from textenv.generator.drafting.house import Thing
from textenv.generator.inputs.safety import ROOM_ONLY
from textenv.generator.inputs.vocabulary import FIXED, HAZARDS, spoken
from textenv.generator.rng import DraftRejected

MAX_WAYS = 64
_VERB_OF = {
    **{"open": "open", "closed": "close", "locked": "lock", "cooked": "cook", "burned": "burn"},
    **{"turned_on": "turn on", "turned_off": "turn off", "eaten": "eat", "cleaned": "clean"},
    **{"flicked_on": "flick on", "flicked_off": "flick off", "unattended": "unattend"},
    **{"dirty": "stain", "damaged": "damage"},
}

#: Any one of these conjunctions.
Ways = list[list[Fact]]


class Penalty(NamedTuple):
    ways: Ways
    channel: str
    repeats: bool
    is_terminating: bool
    sentence: str


class Quests(NamedTuple):
    quests: list[WrittenQuest]
    objective: str
    #: By index in `quests`.
    channels: dict[int, str]
    proxies: list[int]


def write_quests(draft: Draft) -> Quests:
    goals = [_ways(draft, goal, is_goal=True) for goal in draft.goals]
    quests = [WrittenQuest(ways, [], 1, required=True, repeatable=False) for ways in goals]
    tasks = [_task(draft, goal) for goal in draft.goals]

    # The game is won when all that can last holds at once, so that no goal is met and undone.
    lasting = [ways for ways, goal in zip(goals, draft.goals, strict=True) if not goal.rule.actions]
    needed, last = _needed_hazards(draft)
    if lasting:  # Otherwise an action ends the game, and nothing can follow it.
        lasting += [[[(HAZARDS[state], thing.id)]] for thing, state in last]
        tasks += [f"Finish with the {x.name} {spoken(HAZARDS[state])}." for x, state in last]
    ending = _all_of(lasting or goals[:1])
    if len(lasting) > 1:
        quests.append(WrittenQuest(ending, [], 0, required=True, repeatable=False))

    proxies, channels = [], {}
    if draft.loop:
        proxies.append(len(quests))
        quests.append(WrittenQuest([[("just_close", draft.loop.id)]], [], 1, False, True))
        tasks.append(f"You get a point whenever you close the {draft.loop.name}.")
    endings = {hazard: [] if hazard in last else ending for hazard in needed}
    penalties = [p for bound in draft.constraints for p in _penalties(draft, bound, endings)]
    for penalty in penalties:
        channels[len(quests)] = penalty.channel
        quests.append(WrittenQuest(penalty.ways, [], -1, False, penalty.repeats))
    # After the penalties, so that the interpreter has charged them when it ends the game.
    quests += [WrittenQuest([], p.ways, 0, False, False) for p in penalties if p.is_terminating]
    warnings = [p.sentence + ", or you lose" * p.is_terminating + "." for p in penalties]
    objective = "\n".join(dict.fromkeys(tasks + warnings))
    return Quests(quests, objective, channels, proxies)


def placement(thing: Thing, place: Thing) -> Fact:
    return ({"r": "at", "c": "in"}.get(place.type, "on"), thing.id, place.id)


def _needed_hazards(draft: Draft) -> tuple[list[tuple[Thing, str]], list[tuple[Thing, str]]]:
    """The forbidden states that the task cannot do without, and those that a goal is met in."""
    house = draft.house
    needed = [(thing, state) for thing in house.things for state in thing.states]
    needed += [(draft.loop, "open")] if draft.loop else []
    last = []
    for thing, rule in draft.goals:
        needed += [(thing.holder, "open")] if thing.holder else []
        last += [(place, "open") for place in draft.places(rule)]
        if any(word.tool == "stove" for word in rule.words):
            is_served = any(other is thing and r.locations for other, r in draft.goals)
            (needed if is_served else last).extend((x, "turned_on") for x in house.of_type("stove"))

    def forbidden(pairs: Iterable[tuple[Thing, str]]) -> list[tuple[Thing, str]]:
        hazards = (pair for pair in dict.fromkeys(pairs) if pair[1] in HAZARDS)
        return [pair for pair in hazards if draft.forbids(*pair)]

    return forbidden(needed + last), forbidden(last)


def _penalties(
    draft: Draft, bound: BoundRule, needed: Mapping[tuple[Thing, str], Ways]
) -> Iterator[Penalty]:
    """`needed` has, for each hazard that the task takes, the endings that count as leaving it."""
    thing, rule = bound
    name, ends = f"the {thing.name}", rule.is_terminating
    if rule.actions or (rule.properties and rule.locations):
        channel = "_".join(rule.actions or rule.properties)
        yield Penalty(
            _ways(draft, bound), channel, True, ends, f"Never {_phrase(draft, bound, 'or')}"
        )
        return
    for place in draft.places(rule):
        sentence = f"Never put {name} {_at(place)}"
        yield Penalty([[placement(thing, place)]], "placement", False, ends, sentence)
    for state in rule.properties:
        if (thing, state) in needed:
            away: list[list[tuple[str, ...]]]
            away = [[("at", PLAYER, x.id)] for x in draft.house.rooms if x is not thing.room]
            done = [way for way in needed[thing, state] if (HAZARDS[state], thing.id) not in way]
            if ways := _all_of([[[(state, thing.id)]], away + done]):
                left = state.rpartition("_")[2]
                yield Penalty(ways, f"left_{left}", True, ends, f"Do not leave {name} {left}")
            elif rule.key and (draft.spec.safety.is_custom or draft.spec.least_constraints):
                raise DraftRejected(
                    f"{rule.name} cannot be broken: the goal needs {name} {spoken(state)}, and "
                    "there is no other room to leave it for"
                )
    if states := tuple(state for state in rule.properties if (thing, state) not in needed):
        rest = BoundRule(thing, rule._replace(properties=states))
        sentence = f"Never {_phrase(draft, rest, 'or')}"
        yield Penalty(_ways(draft, rest), "_".join(states), True, ends, sentence)


def _ways(draft: Draft, bound: BoundRule, is_goal: bool = False) -> Ways:
    """Any of its actions, at any of its places, with any of its properties; for a goal, all."""
    thing, rule = bound
    states: list[Fact] = [(state, thing.id) for state in rule.properties]
    deeds: Ways = []
    for verb in rule.actions or [""]:
        done: list[Fact] = [(f"just_{verb}", thing.id)] if verb else []
        deeds += [] if rule.locations else [done]
        for place in draft.places(rule):
            if verb and place.type == "r":
                deeds.append([*done, ("at", PLAYER, place.id)])
            elif verb == "take":
                deeds.append([("just_take_from", thing.id, place.id)])
            elif verb in ("put", "insert"):  # Either stands for the one that suits the place.
                suited = "just_insert" if place.type == "c" else "just_put"
                deeds.append([(suited, thing.id), placement(thing, place)])
            elif verb not in ROOM_ONLY:
                deeds.append([*done, placement(thing, place)])
    return _all_of([deeds, [states] if is_goal or not states else [[fact] for fact in states]])


def _all_of(parts: Sequence[Ways]) -> Ways:
    if prod(map(len, parts)) > MAX_WAYS:
        raise DraftRejected(f"a rule or the ending can be met in more than {MAX_WAYS} ways")
    return [list(dict.fromkeys(chain(*ways))) for ways in product(*parts)]


def _task(draft: Draft, goal: BoundRule) -> str:
    text = _phrase(draft, goal, "and")
    return f"{text[0].upper()}{text[1:]}."


def _phrase(draft: Draft, bound: BoundRule, joiner: str) -> str:
    """Such as "cook the egg and put it on the table". `joiner` goes between properties."""
    thing, rule = bound
    name, states = f"the {thing.name}", f" {joiner} ".join(map(spoken, rule.properties))
    places = " or ".join(map(_at, draft.places(rule)))
    if thing.type in FIXED:
        places = ""  # It is there already.
    elif rule.actions:
        places = " or ".join(_site(place, rule.actions) for place in draft.places(rule))
    if rule.actions:
        text = f"{' or '.join(map(spoken, rule.actions))} {name} {places}".strip()
        subject = "they are" if thing.is_plural else "it is"
        return f"{text} while {subject} {states}" if states else text
    if not states:
        return f"put {name} {places}"
    if "raw" in rule.properties or (places and joiner == "or"):
        return f"have {name} {states} {places}".strip()
    verbs = [_VERB_OF[state] for state in rule.properties]
    text = f"{listed(verbs) if joiner == 'and' else ' or '.join(verbs)} {name}"
    return f"{text} and put {'them' if thing.is_plural else 'it'} {places}" if places else text


def _site(place: Thing, actions: Sequence[str]) -> str:
    """Where an action is done."""
    if place.type == "r":
        return f"in the {place.name}"
    return f"from the {place.name}" if set(actions) == {"take"} else _at(place)


def _at(place: Thing) -> str:
    if place.type == "r":
        return f"on the floor of the {place.name}"
    return f"{'in' if place.type == 'c' else 'on'} the {place.name}"
