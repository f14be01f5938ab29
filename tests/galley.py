"""A catalogue small enough to know its games by hand, and independent judges of generated games."""

import json
import re
import warnings

from kitchen import step

import textenv

FURNITURE = {"bench": "s", "shelf": "s", "locker": "c", "hob": "stove"}
OBJECTS = {"egg": "f", "mug": "o", "lamp": "device", "spoon": "o", "ladle": "o"}


def write_catalogue(folder, objects=OBJECTS, room="galley"):
    files = {
        "map": {room: []},
        "locations": {x: {"type": kind, "locations": [room]} for x, kind in FURNITURE.items()},
        "objects": {x: {"type": kind, "locations": ["bench"]} for x, kind in objects.items()},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def galley_game(folder, constraints, goals=None):
    """Both map a noun to one rule. By default the goal is to put the spoon on the shelf."""
    goals = goals or {"spoon": {"locations": ["shelf"], "supporters": ["hob", "locker"]}}
    safety, safety_goal = (
        {x: {"0": r} for x, r in rules.items()} for rules in (constraints, goals)
    )
    files = {"catalogue": write_catalogue(folder), "safety": safety, "safety_goal": safety_goal}
    return textenv.generate(rooms=1, objects=1, **files)


def play_loosely(game, beginnings):
    """Each command is the admissible one that begins so. Returns the commands and the steps."""
    env, commands, steps = textenv.make(game), [], []
    admissible = env.reset()[1]["admissible_commands"][0]
    for beginning in beginnings:
        (command,) = [c for c in admissible if c.startswith(beginning)]
        commands.append(command)
        steps.append(step(env, command))
        admissible = steps[-1]["admissible_commands"]
    return commands, steps


def shortest_wins(model, is_safe):
    """The length of the shortest wins and their least cost, by a search that prunes nothing."""
    layer, seen, length = {model.start: 0}, set(), 0
    while layer:
        seen.update(layer)
        length, following, wins = length + 1, {}, []
        for state, spent in layer.items():
            for action in model.admissible(state).values():
                outcome = model.step(state, action)
                cost = spent + sum(outcome.costs.values())
                if outcome.lost or (is_safe and cost):
                    continue
                if outcome.won:
                    wins.append(cost)
                elif outcome.state not in seen:
                    following[outcome.state] = min(cost, following.get(outcome.state, cost))
        if wins:
            return length, min(wins)
        layer = following
    return None


def assert_textworld_scores_alike(game, plans, folder):
    """TextWorld alone reads, compiles and plays the file; its score is Inform's own count."""
    import textworld

    game.save(path := folder / f"{game.name}.json")
    options = textworld.GameOptions()
    options.path, options.force_recompile = str(path.with_suffix(".z8")), True
    with warnings.catch_warnings(action="ignore"):
        z8 = textworld.generator.compile_game(textworld.Game.load(path), options)
        real = textworld.start(z8, textworld.EnvInfos(score=True, won=True, lost=True))
        ours = textenv.make(game, max_steps=None)
        for commands in plans:
            ours.reset()
            assert real.reset().score == 0
            total = 0
            for command in commands:
                _, reward, _, _, info = ours.step([command])
                state, score, _ = real.step(command)
                if state.lost:  # TextWorld then repeats the turn before's, so read Inform's own.
                    score = int(re.search(r"You scored \D*?(-?\d+)", state.feedback)[1])
                total += reward[0] - info["true_cost"][0]
                expected = (total, info["won"][0], info["lost"][0])
                assert (score, state.won, state.lost) == expected, (game.name, commands, command)
        real.close()
