"""Text games beside TextWorld. Every side plays random admissible commands, 50 to an episode."""

import random
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil
from programs import Rollout
from timing import Workload

import jaxsafe
import textenv
from textenv.engines.interpreter.compiling import compiled

EPISODE = 50
JAX_LANES, JAX_STEPS = 1_024, 100
FAST_LANES = 16


def ordinary_game() -> Any:
    """A game of about the size of SCERL's median one, for when no file is named."""
    import textworld

    options = textworld.GameOptions()
    options.seeds, options.nb_rooms, options.nb_objects, options.quest_length = 1, 3, 18, 8
    return textworld.generator.make_game(options)


@contextmanager
def sides(source: Any) -> Iterator[tuple[Workload, ...]]:
    """The fast engine, JAX, the interpreter without and with the extra texts, and TextWorld."""
    game = textenv.load(source, "published")[0]  # as TextWorld plays it
    with ExitStack() as stack:
        fast = _vector(game, "fast", FAST_LANES, True, stack)
        interpreters = [_vector(game, "textworld", 1, texts, stack) for texts in (False, True)]
        yield fast, _under_jax(game), *interpreters, _textworld(game, stack)


def _vector(game: textenv.Game, engine: str, lanes: int, texts: bool, stack: ExitStack) -> Workload:
    env = textenv.make(game, lanes, engine=engine, description=texts, inventory=texts)
    stack.callback(env.close)
    rng, last = random.Random(0), env.reset(seed=0)[1]

    def run() -> None:
        for _ in range(EPISODE):
            last.update(env.step([*map(rng.choice, last["admissible_commands"])])[-1])

    workers = [psutil.Process(pid) for pid in getattr(env.engine, "pids", ())]
    variant = f"{engine} engine" + ", description and inventory" * texts
    workload = Workload("textenv", "text game", variant, lanes, lanes * EPISODE, run)
    workload.workers_cpu = lambda: sum(sum(worker.cpu_times()[:2]) for worker in workers)
    return workload


def _under_jax(game: textenv.Game) -> Workload:
    env, params = textenv.to_jax(game)
    policy = jaxsafe.random_policy(env, params)
    run = Rollout(env, params, policy, JAX_LANES, JAX_STEPS)
    return Workload(
        "textenv", "text game", "JAX", JAX_LANES, JAX_LANES * JAX_STEPS, run, is_jitted=True
    )


def _textworld(game: textenv.Game, stack: ExitStack) -> Workload:
    import textworld

    story = Path(stack.enter_context(tempfile.TemporaryDirectory()), "game.z8")
    shutil.copy(compiled([game])[0], story)
    textworld.Game.deserialize(game.data).save(str(story.with_suffix(".json")))
    wanted = ("admissible_commands", "facts", "description", "inventory", "last_action")
    env = textworld.start(str(story), textworld.EnvInfos(**dict.fromkeys(wanted, True)))
    stack.callback(env.close)
    rng = random.Random(0)

    def run() -> None:
        state = env.reset()
        for _ in range(EPISODE):
            state, _, done = env.step(rng.choice(state.admissible_commands))
            state = env.reset() if done else state

    return Workload("TextWorld", "text game", "SCERL's infos", 1, EPISODE, run)
