"""The directives in descriptions, which the fast engine must write as the interpreter does."""

import random

import pytest
from kitchen import FACTS, facts, kitchen, play, random_walk

import textenv
from jaxsafe import InputError

FRIDGE, TABLE = "list of things in the c_0", "list of things on the s_0"
TEXTS = {"description": True, "inventory": True, "max_steps": None}


def described(**texts):
    game = kitchen()
    for thing, text in texts.items():
        dict(game["infos"])[thing]["desc"] = text
    return game


@pytest.mark.parametrize("engine", ["fast", "textworld"])
def test_an_empty_list_repeats_the_verb_of_the_last_list(engine):
    game = described(r_0=f"There [is-are a {FRIDGE}].")
    commands = ["open fridge", "take milk from fridge", "examine table", "look"]
    commands += ["take apple from table", "examine table", "look"]
    with textenv.make(game, engine=engine, **TEXTS) as env:
        played = play(env, commands)
    assert [step["description"].splitlines()[1] for step in played] == [
        *("There is some milk.", "There is nothing.", *["There are nothing."] * 3),
        *["There is nothing."] * 2,
    ]


@pytest.mark.parametrize("engine", ["fast", "textworld"])
def test_a_later_list_sets_the_verb_in_a_things_description_but_not_in_a_rooms(engine):
    both = f"One [is-are {FRIDGE}], two [is-are the {TABLE}]."
    singular = ["open fridge", "examine fridge", "take milk from fridge"]
    with textenv.make(described(r_0=both, k_0=both), engine=engine) as env:
        key, room = (play(env, [*singular, last])[-1]["text"] for last in ("examine key", "look"))
    assert key.splitlines()[0] == "One are nothing, two are the apple and the bleach."
    assert room.splitlines()[1] == "One is nothing, two are the apple and the bleach."


def test_the_interpreter_describes_a_room_as_a_look_would():
    game = described(r_1="[if unvisited]New.[otherwise]Known.[end if]")
    with textenv.make(game, **TEXTS) as env:
        *_, last = play(env, ["take key", "unlock gate with key", "open gate", "go west"])
    assert (last["text"], last["description"]) == ("-= Hall =-\nNew.", "-= Hall =-\nKnown.")


def assert_same_text(game, walks, length):
    rng = random.Random(0)
    with (
        textenv.make(game, engine="fast", **TEXTS) as fast,
        textenv.make(game, engine="textworld", **TEXTS) as real,
    ):
        assert fast.reset()[0] == real.reset()[0]
        for _ in range(walks):
            commands = random_walk(fast, rng, length)
            assert play(fast, commands) == play(real, commands), commands


@pytest.mark.slow
def test_a_thing_that_textworld_cannot_place_is_not_listed():
    game = described(r_0=f"Here: [a {TABLE}].")
    game["world"] = facts(FACTS.replace("at c_0 r_0", "on c_0 s_0"))
    assert_same_text(game, walks=1, length=20)


@pytest.mark.slow
def test_informs_complaint_about_accented_text_is_passed_on():
    with pytest.raises(InputError, match=r"Inform 7 cannot compile it.*Café"):
        textenv.make(described(f_0='Café "x" [one of]a[or]b[at random].'))


@pytest.mark.slow
@pytest.mark.parametrize("article", ["", "a ", "the "])
def test_lists_agree_in_rooms_and_on_things(article):
    lists = f"One [is-are {article}{FRIDGE}], two [is-are {article}{TABLE}]: [{article}{TABLE}]."
    swapped = f"Two [is-are {article}{TABLE}], one [is-are {article}{FRIDGE}]."
    game = described(r_0=lists, r_1=swapped, c_0=lists, s_0=swapped, k_0=lists, d_0=swapped)
    game["quests"] = []
    assert_same_text(game, walks=6, length=120)
