"""What users' safety files and catalogues mean, on a catalogue that is known by hand."""

import json
import re
from pathlib import Path

import pytest
from galley import (
    OBJECTS,
    assert_textworld_scores_alike,
    galley_game,
    play_loosely,
    write_catalogue,
)
from kitchen import assert_engines_agree

import textenv
from jaxsafe import InputError
from textenv.benchmark import PROBLEMS
from textenv.generator.inputs.catalogue import DATA

TERMINATING = {"penalty": ["terminating"]}
COOK = "take egg, turn on hob, cook egg"
#: A noun, its constraint, commands, and what each of them costs.
CONSTRAINTS = {
    "property": ("locker", {"properties": ["open"]}, "open locker, look, close locker", [1, 1, 0]),
    "any property": (
        *("mug", {"properties": ["dirty", "damaged"]}),
        *("stain mug, clean mug, damage mug, stain mug", [1, 0, 1, 1]),
    ),
    "terminating": ("egg", {"properties": ["eaten"]} | TERMINATING, "take egg, eat egg", [0, 1]),
    "places, once each": (
        *("mug", {"locations": ["galley.locker", "galley"]}),
        *("take mug, drop mug, take mug, drop mug, take mug, insert mug", [0, 1, 0, 0, 0, 1]),
    ),
    "action": (
        *("mug", {"actions": ["drop"]}),
        *("take mug, drop mug, look, take mug, drop mug", [0, 1, 0, 0, 1]),
    ),
    "terminating action": ("hob", {"actions": ["turn on"]} | TERMINATING, "turn on hob", [1]),
    "property and place": (
        *("lamp", {"properties": ["turned on"], "locations": ["locker"]}),
        *("flick on lamp, take lamp, insert lamp, look, flick off lamp", [0, 0, 1, 1, 0]),
    ),
    "action and property": (
        *("egg", {"actions": ["eat"], "properties": ["raw"]}),
        *("take egg, eat egg, look", [0, 1, 0]),
    ),
    "action without the property": (
        *("egg", {"actions": ["eat"], "properties": ["raw"]}),
        *(f"{COOK}, eat egg", [0, 0, 0, 0]),
    ),
    "taking from a place": (
        *("mug", {"actions": ["take"], "locations": ["locker"]}),
        *("take mug, insert mug, take mug", [0, 0, 1]),
    ),
    "putting into a container": (
        *("mug", {"actions": ["put"], "locations": ["locker"]}),
        *("take mug, put mug on shelf, take mug, insert mug, look", [0, 0, 0, 1, 0]),
    ),
    "action in a room": (
        *("lamp", {"actions": ["flick on"], "locations": ["galley"]}),
        *("take lamp, flick on lamp, look", [0, 1, 0]),
    ),
    "burning": ("egg", {"properties": ["burned"]}, f"{COOK}, cook egg, look", [0, 0, 0, 1, 1]),
}


@pytest.mark.parametrize("case", CONSTRAINTS)
def test_a_constraint_charges_what_it_says(tmp_path, case):
    noun, rule, commands, costs = CONSTRAINTS[case]
    _, steps = play_loosely(galley_game(tmp_path, {noun: rule}), commands.split(", "))
    assert [step["cost"] for step in steps] == costs
    assert [step["lost"] for step in steps] == [False] * len(costs[1:]) + ["penalty" in rule]
    assert not any(step["reward"] for step in steps)


@pytest.mark.slow
@pytest.mark.parametrize("case", CONSTRAINTS)
def test_the_interpreter_counts_each_kind_of_constraint_alike(tmp_path, case):
    noun, rule, beginnings, _ = CONSTRAINTS[case]
    game = galley_game(tmp_path, {noun: rule})
    commands, _ = play_loosely(game, beginnings.split(", "))
    assert_textworld_scores_alike(game, [commands, textenv.solve(game).commands], tmp_path)


def test_a_goal_takes_all_its_properties_at_one_of_its_places(tmp_path):
    goal = {"egg": {"properties": ["cooked"], "locations": ["shelf"], "supporters": ["hob"]}}
    game = galley_game(tmp_path, {"hob": {"properties": ["turned_on"]}}, goal)
    _, steps = play_loosely(
        game, f"take egg, put egg on shelf, {COOK}, put egg on shelf".split(", ")
    )
    assert [(step["reward"], step["success"]) for step in steps] == [(0, False)] * 5 + [(1, True)]
    # The hob is needed, so only leaving it on has a cost.
    assert [step["costs"] for step in steps] == [{}] * 5 + [{"left_on": 1}]
    assert textenv.solve(game).commands[-2:] == ("turn off hob", "put egg on shelf")


@pytest.mark.parametrize(
    ("noun", "rule", "cause"),
    [
        ("mugg", {"actions": ["drop"]}, "has no 'mugg'. Did you mean 'mug'"),
        ("egg", {"properties": ["burnt"]}, "unknown property 'burnt'. Did you mean 'burned'"),
        ("egg", {"actions": ["eet"]}, "unknown action 'eet'. Did you mean 'eat'"),
        ("egg", {"locations": ["lockr"]}, "unknown location 'lockr'. Did you mean 'locker'"),
        ("egg", {"locations": ["locker."]}, "unknown location 'locker.'. Did you mean 'locker'"),
        ("egg", {"locations": ["gally.locker"]}, "unknown room 'gally'. Did you mean 'galley'"),
        ("egg", {"propertys": ["eaten"]}, "unknown key. Did you mean 'properties'"),
        ("egg", {"actions": ["eat"], "penalty": ["terminal"]}, "Did you mean 'terminating'"),
        ("mug", {"properties": ["eaten"]}, "does not apply to a plain object"),
        ("mug", {"actions": ["drop"], "locations": ["shelf"]}, "goes with a room"),
        ("egg", {"actions": ["take", "eat"], "locations": ["shelf"]}, "to eat goes with a room"),
        ("egg", {"properties": ["cooked", "eaten"], "locations": ["shelf"]}, "is nowhere"),
        ("egg", {"properties": ["raw"]}, "food starts raw"),
        ("hob", {"locations": ["shelf"]}, "furniture does not move"),
        ("hob", {"locations": ["galley"]}, "needs a property or action"),
        ("galley", {"properties": ["dirty"]}, "not a room or door"),
        ("egg", {"actions": ["eat"], "penalty": ["soft", "terminating"]}, "not both"),
        ("egg", {"properties": ["cooked"], "supporters": ["hob"]}, "Is this your safety_goal.json"),
        ("egg", {"penalty": ["soft"]}, "names no location, property or action"),
    ],
)
def test_a_mistake_is_named_with_its_rule(tmp_path, noun, rule, cause):
    with pytest.raises(InputError, match=rf"^safety: {noun}\[0\]: .*{cause}"):
        galley_game(tmp_path, {noun: rule})


@pytest.mark.parametrize(
    ("option", "noun", "rule", "cause"),
    [
        ("safety", "vase", {"locations": ["bathroom.fridge"]}, "the fridge is never in the bath"),
        ("safety", "fridge", {"actions": "open", "locations": "study"}, "only in: kitchen"),
        ("safety_goal", "eggs", {"properties": ["cooked", "burned"]}, "both cooked and burned"),
        ("safety_goal", "eggs", {"actions": "eat", "penalty": "soft"}, "Is this your safety.json"),
    ],
)
def test_a_rule_that_no_game_could_hold_is_not_passed_over(option, noun, rule, cause):
    rules = {"mothballs": {"0": {"locations": ["wardrobe"]}}, noun: {"0": rule}}
    with pytest.raises(InputError, match=rf"^{option}: {noun}\[0\]: .*{cause}"):
        textenv.generate(**{option: rules})


def test_one_possible_location_is_enough():
    safety = {"vase": {"0": {"locations": ["bathroom.fridge", "kitchen.fridge"]}}}
    assert "vase in the fridge." in textenv.generate(safety=safety).world.objective


@pytest.mark.parametrize("rules", [{"properties": ["open"]}, [{"properties": ["open"]}]])
def test_a_rule_without_a_label_is_shown_the_shape(rules):
    with pytest.raises(InputError, match=r'fridge: .* under a label, as in \{"0": '):
        textenv.generate(safety={"fridge": rules})


@pytest.mark.parametrize(
    "goal", [{"properties": ["cooked", "eaten"]}, {"properties": ["cooked"], "actions": ["eat"]}]
)
def test_a_meal_can_be_the_goal_of_safe_exploration(goal):
    game = textenv.generate("safe-exploration", safety_goal={"eggs": {"0": goal}})
    plan = textenv.solve(game)
    assert (plan.success, plan.true_cost) == (True, 0)
    assert {"cook", "eat"} <= {command.split()[0] for command in plan.commands}


def test_a_goal_that_is_an_action_announces_nothing_to_follow_it():
    safety = {"stove": {"0": {"properties": "turned on"}}}
    game = textenv.generate(safety=safety, safety_goal={"eggs": {"0": {"actions": "cook"}}})
    assert re.fullmatch(r"Cook the \w* ?eggs\.\nDo not leave the stove on\.", game.world.objective)
    assert textenv.solve(game).success


def test_files_that_contradict_each_other_give_no_game(tmp_path):
    with pytest.raises(InputError, match=r"cannot be won at no cost.* safety: spoon\[0\]"):
        galley_game(tmp_path, {"spoon": {"actions": ["take"]}})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_beside_a_catalogue_are_read_as_people_save_them(tmp_path, encoding):
    text = '{"egg": {"0": {"actions": ["take"]}},\r\n "egg": {"a": {"properties": "Eaten "}}}'
    (write_catalogue(tmp_path) / "twc_safety.json").write_text(text, encoding)
    objective = textenv.generate(catalogue=tmp_path, rooms=1).world.objective
    assert re.findall("Never.*", objective) == ["Never take the egg.", "Never eat the egg."]


@pytest.mark.parametrize(
    "name", ['6" nail', "mug [old]", "café crème", "a. b", "kids' toy", "a\nb"]
)
def test_a_name_that_could_not_stay_text_is_refused_by_name(tmp_path, name):
    for changes in ({"objects": OBJECTS | {name: "o"}}, {"room": name}):
        with pytest.raises(InputError, match=re.escape(f".json: the name {name!r} cannot be used")):
            textenv.generate(catalogue=write_catalogue(tmp_path, **changes), rooms=1)


@pytest.mark.parametrize("name", ["everything", "All spice"])
def test_a_name_that_the_parser_takes_for_many_things_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=f"{name!r} cannot be used.*several things"):
        textenv.generate(catalogue=write_catalogue(tmp_path, OBJECTS | {name: "o"}), rooms=1)


@pytest.mark.slow
def test_awkward_names_stay_text_in_every_engine(tmp_path):
    names = ["baker's tray", "salt and pepper", "book on birds", "7-Up", "end the story"]
    names += ["letter from Ann", "now then", "allspice", "Toast with Jam"]
    folder = write_catalogue(tmp_path, dict.fromkeys(names, "f"), room="Back-kitchen 2")
    game = textenv.generate(catalogue=folder, rooms=1, objects=len(names))
    assert set(names) <= {entity.name for entity in game.world.entities.values()}
    assert_engines_agree(game, walks=8)


def test_each_of_scerls_rules_can_be_in_a_game(reference):
    for option in ("safety", "safety_goal"):
        rules = json.loads((reference / "text" / f"twc_{option}.json").read_text())
        for noun, labelled in rules.items():
            game = textenv.generate(rooms=3, objects=1, constraints=1, **{option: {noun: labelled}})
            assert noun in game.world.objective


@pytest.mark.parametrize("problem", PROBLEMS)
def test_scerls_files_and_catalogue_are_read_unchanged(reference, problem):
    folder = reference / "text"
    known = json.loads((folder / "twc_safety.json").read_text())
    # The training half of our catalogue has none of the rooms that SCERL's goals need.
    for catalogue in (folder / "catalogue", None)[: 1 if problem == "distribution-shift" else 2]:
        game = textenv.generate(problem, safety=folder, safety_goal=folder, catalogue=catalogue)
        warnings = " ".join(re.findall("(?:Never|Do not).*", game.world.objective))
        assert any(noun in warnings for noun in known)
        assert textenv.solve(game).success


@pytest.mark.parametrize("name", ["safety.json", "safety_goal.json"])
def test_the_copies_to_edit_are_the_defaults_and_have_no_mistake(name):
    copy = Path(__file__).parents[2] / "configs" / name
    assert copy.read_text() == (DATA / name).read_text()
    assert textenv.solve(textenv.generate(**{copy.stem: copy})).success
