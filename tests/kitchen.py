"""A small text game whose right answers are known by hand, and ways to play games alike.

    hall ── gate (locked) ── kitchen: fridge (closed, milk), table (apple, bleach), key, candle

Two things can be carried. The milk on the table pays 2 and the apple in the hall pays 3; both win.
An open fridge costs 1 a step, a lit candle 2 a step, and bleach in the fridge 5 once.
Eating the apple loses.
"""

import copy
import json
import random
import re
from functools import cache, partial

import jax
import numpy as np

import textenv

OWN_RULES = '''
type slot {
    predicates { free(slot); used(slot); }
    inform7 {
        type { kind :: "thing"; }
        predicates { free(slot) :: ""; used(slot) :: ""; }
    }
}
type candle : o {
    predicates { aflame(candle); cold(candle); }
    rules {
        kindle :: $in(candle, I) & cold(candle) -> aflame(candle);
        snuff :: $in(candle, I) & aflame(candle) -> cold(candle);
    }
    inform7 {
        type { kind :: "candle-like"; definition :: "candle-like can be aflame or cold."; }
        predicates {
            aflame(candle) :: "The {candle} is aflame";
            cold(candle) :: "The {candle} is cold";
        }
        commands {
            kindle :: "kindle {candle}" :: "kindling the {candle}";
            snuff :: "snuff {candle}" :: "snuffing the {candle}";
        }
        code :: """
            [A comment [within a comment].]
            Understand "kindle [something]" as kindling.
            Kindling is an action applying to one thing.
            Carry out kindling a candle-like:
                if the noun is aflame:
                    say "[The noun] burns on.";
                    stop;
                Now the noun is aflame;
                say "A flame rises from [the noun].";

            Understand "snuff [something]" as snuffing.
            Snuffing is an action applying to one thing.
            Carry out snuffing a candle-like:
                Now the noun is cold;
                say "Out it goes.";
        """;
    }
}
'''
KITCHEN = (
    "The cook's 'den'. The fridge is [if c_0 is open]open[otherwise]shut[end if]."
    "[if c_0 is open and there is something in the c_0] It has [a list of things in the c_0]."
    "[end if][if there is something on the s_0] The table has [a list of things on the s_0]."
    "[end if]"
)
THINGS = {
    "P": (None, None),
    "I": (None, None),
    "r_0": ("kitchen", KITCHEN),
    "r_1": ("hall", "A bare hall."),
    "d_0": ("gate", "[if open]Open[else if locked]Locked[otherwise]Shut[end if], this [noun]."),
    "c_0": ("fridge", ""),
    "s_0": ("table", ""),
    "f_0": ("apple", "Red."),
    "f_1": ("milk", ""),
    "o_0": ("bleach", ""),
    "k_0": ("key", ""),
    "candle_0": ("candle", "It is [if aflame]alight[otherwise]out[end if]."),
    "slot_0": ("", ""),
    "slot_1": ("", ""),
}
FACTS = (
    "at P r_0, at c_0 r_0, at s_0 r_0, at k_0 r_0, at candle_0 r_0, closed c_0, in f_1 c_0, "
    "on f_0 s_0, on o_0 s_0, cold candle_0, locked d_0, match k_0 d_0, link r_0 d_0 r_1, "
    "link r_1 d_0 r_0, west_of r_1 r_0, east_of r_0 r_1, free slot_0, free slot_1"
)
WIN = (
    *("open fridge", "take milk from fridge", "close fridge", "put milk on table", "take key"),
    *("unlock gate with key", "open gate", "take apple from table", "go west", "drop apple"),
)


def facts(text):
    return [
        {"name": name, "arguments": [{"name": x, "type": x.split("_")[0]} for x in things]}
        for name, *things in map(str.split, text.split(","))
    ]


def quest(reward, wins=None, fails=None, optional=True, repeatable=False):
    def events(text):
        if text is None:
            return []
        condition = {"name": "trigger", "preconditions": facts(text), "postconditions": facts(text)}
        return [{"commands": [], "actions": [], "condition": condition}]

    return {
        **{"desc": "", "commands": [], "reward": reward, "optional": optional},
        **{"repeatable": repeatable, "win_events": events(wins), "fail_events": events(fails)},
    }


@cache
def _rules():
    from textworld.generator.data import KnowledgeBase

    rules = KnowledgeBase.default().logic.serialize()
    for names, before, after in (("take\\S*", "free", "used"), ("drop|put|insert", "used", "free")):
        rules = re.sub(
            rf"(\n\s*(?:{names})\s*:: \$[^;]*) ->([^;]*);",
            rf"\1 & {before}(slot) ->\2 & {after}(slot);",
            rules,
        )
    return rules + OWN_RULES


def kitchen(**changes):
    infos = [
        [x, {"id": x, "type": x.split("_")[0], "name": name, "desc": desc, "indefinite": None}]
        for x, (name, desc) in THINGS.items()
    ]
    dict(infos)["f_1"]["indefinite"] = "some"
    quests = [
        quest(2, "on f_1 s_0", optional=False),
        quest(3, "at f_0 r_1", optional=False),
        quest(-1, "open c_0", repeatable=True),
        quest(-2, "aflame candle_0", repeatable=True),
        quest(-5, "in o_0 c_0"),
        quest(0, fails="eaten f_0", optional=False),
    ]
    game = {
        **{"version": 1, "world": facts(FACTS), "infos": infos, "quests": quests, "grammar": {}},
        "KB": {"logic": _rules(), "text_grammars_path": "."},
        **{"metadata": {}, "objective": "Serve the milk."},
    }
    return copy.deepcopy(game | changes)


def transcripts(reference):
    return json.loads((reference / "text" / "transcripts.json").read_text())["games"]


def step(env, command):
    """One step of a single lane, as it stood before any reset."""
    texts, reward, terminated, truncated, info = env.step([command])
    is_over = terminated[0] or truncated[0]
    last = info["final_info"] if is_over else info
    return {
        "text": info["final_obs"][0] if is_over else texts[0],
        "reward": reward[0],
        "terminated": terminated[0],
        "costs": {name: cost[0] for name, cost in info["costs"].items() if cost[0]},
        **{name: info[name][0] for name in ("cost", "won", "lost", "success", "failed", "score")},
        **{
            name: last[name][0]
            for name in ("admissible_commands", "description", "inventory")
            if name in last
        },
    }


def play(env, commands):
    env.reset()
    return [step(env, command) for command in commands]


def random_walk(env, rng, length, opening=()):
    """Verbs are drawn evenly, so that rare ones are tried."""
    admissible, commands = env.reset()[1]["admissible_commands"][0], []
    while len(commands) < length:
        verb = rng.choice(sorted({command.split()[0] for command in admissible}))
        drawn = rng.choice([command for command in admissible if command.split()[0] == verb])
        commands.append(opening[len(commands)] if len(commands) < len(opening) else drawn)
        outcome = step(env, commands[-1])
        admissible = outcome["admissible_commands"]
        if outcome["terminated"]:
            break
    return commands


@partial(jax.jit, static_argnums=0)
def _replay(env, params, games, actions):
    def episode(game, actions):
        def one(state, action):
            obs, state, *outcome = env.step_env(jax.random.key(0), state, action, params)
            return state, (obs, *outcome)

        return jax.lax.scan(one, env.reset_to({"game": game}, params)[1], actions)[1]

    return jax.vmap(episode)(games, actions)


def play_under_jax(env, params, episodes):
    """`episodes` has a game's index and its commands, and all are played in one batch."""
    actions = np.full((len(episodes), max(len(commands) for _, commands in episodes)), -1)
    for row, (game, commands) in zip(actions, episodes, strict=True):
        numbers = {command: index for index, command in enumerate(env.commands[game])}
        row[: len(commands)] = [numbers.get(command, -1) for command in commands]
    games = np.array([game for game, _ in episodes])
    obs, reward, terminated, info = jax.device_get(_replay(env, params, games, actions))

    def outcome(game, at):
        return {
            "reward": reward[at],
            "terminated": terminated[at],
            "costs": {name: cost[at] for name, cost in info["costs"].items() if cost[at]},
            **{name: info[name][at] for name in ("cost", "won", "lost", "success", "failed")},
            "admissible_commands": [env.commands[game][i] for i in np.flatnonzero(obs["mask"][at])],
            "seen": {env.facts[game][i] for i in np.flatnonzero(obs["obs"][at])},
        }

    return [
        [outcome(game, (lane, t)) for t in range(len(commands))]
        for lane, (game, commands) in enumerate(episodes)
    ]


def assert_engines_agree(games, rules=None, walks=4, length=40, shared=True):
    """On seeded walks, the first of which follows any walkthrough."""
    games, rng, episodes, expected = textenv.load(games, rules), random.Random(0), [], []
    for number, game in enumerate(games):
        make = partial(textenv.make, game, max_steps=None, description=True, inventory=True)
        with make(engine="fast") as fast, make(engine="textworld") as real:
            assert fast.reset()[0] == real.reset()[0]
            for walk in range(walks):
                opening = game.data["metadata"].get("walkthrough", ()) if walk == 0 else ()
                episodes.append((number, commands := random_walk(fast, rng, length, opening)))
                expected.append(play(real, commands))
                assert play(fast, commands) == expected[-1], (game.name, commands)
    played = play_under_jax(*textenv.to_jax(games, shared=shared), episodes)
    for ours, theirs in zip(played, expected, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            assert {key: b[key] for key in a.keys() & b} == {key: a[key] for key in a.keys() & b}
