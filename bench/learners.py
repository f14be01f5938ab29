"""Training, beside Rejax and OmniSafe. Every side runs whole updates, rollouts included."""

import contextlib
import io
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
from programs import Program
from timing import Workload

import jaxsafe
from jaxsafe.adapters.gymnax import FiveValueStep
from jaxsafe.algorithms.loop import first_states, run_chunk

UPDATES = 5
#: What both sides share in the comparison with Rejax, with two tanh layers of 64.
EQUAL = {"num_envs": 64, "rollout_steps": 128, "epochs": 4, "minibatches": 4}


def ours(env_id: str, config: str | None, algo: str, seeds: int = 1, **settings: Any) -> Workload:
    learner = jaxsafe.make_learner(*jaxsafe.make(env_id, config), algo, **settings)

    states = [first_states(learner, jnp.arange(seeds))]

    def run() -> Any:
        states[0], reports = run_chunk(learner, states[0], UPDATES)
        return states, reports

    chosen, variant = learner.settings, algo + f", {seeds} seeds" * (seeds > 1)
    steps = seeds * UPDATES * chosen.batch_size
    return Workload("jaxsafe", env_id, variant, seeds * chosen.num_envs, steps, run, is_jitted=True)


def example(env_id: str, config: str | None) -> Workload:
    """examples/ppo_lag.py, with each setting that it shares taken from our own `ppo-lag`."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    ppo_lag, (env, params) = import_module("ppo_lag"), jaxsafe.make(env_id, config)
    settings = jaxsafe.make_learner(env, params, "ppo-lag").settings
    names = ("steps", "num_envs", "rollout_steps", "epochs", "minibatches", "hidden", "gamma")
    equal = ppo_lag.Config(**{name: getattr(settings, name) for name in names})
    learner, key = ppo_lag.PPOLagrangian(env, params, equal), jax.random.key(0)
    program = Program(
        lambda given, state: jax.lax.scan(learner.update, state, given)[0],
        (jax.random.split(key, UPDATES), jnp.full(UPDATES, equal.log_std_start)),
        lambda: jax.tree.map(jnp.copy, jax.jit(learner.init)(key)),
    )
    steps = UPDATES * settings.batch_size
    return Workload("examples", env_id, "ppo_lag.py", equal.num_envs, steps, program)


def rejax_ppo(env_id: str) -> Workload:
    lanes, steps = EQUAL["num_envs"], EQUAL["rollout_steps"]
    ppo = import_module("rejax").PPO.create(
        env=FiveValueStep(*gymnax.make(env_id)),
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        num_envs=lanes,
        num_steps=steps,
        num_epochs=EQUAL["epochs"],
        num_minibatches=EQUAL["minibatches"],
        normalize_observations=True,
    )
    program = Program(
        lambda _, state: jax.lax.fori_loop(0, UPDATES, lambda _, s: ppo.train_iteration(s), state),
        (),
        lambda: jax.tree.map(jnp.copy, jax.jit(ppo.init_state)(jax.random.key(0))),
    )
    return Workload("Rejax", env_id, "ppo", lanes, UPDATES * lanes * steps, program)


def omnisafe_ppo_lag(env_id: str, config: str | None, stack: contextlib.ExitStack) -> Workload:
    """One epoch at its defaults, but on one thread, which is its best for each CPU-second."""
    import_module("jaxsafe.adapters.omnisafe")
    folder, epoch = stack.enter_context(tempfile.TemporaryDirectory()), 20_000
    settings = {
        "train_cfgs": {"total_steps": epoch, "torch_threads": 1},
        "logger_cfgs": {"log_dir": folder, "use_tensorboard": False},
        "env_cfgs": {"config_file": config} if config else {},
    }
    with contextlib.redirect_stdout(io.StringIO()):
        agent = import_module("omnisafe").Agent("PPOLag", env_id, custom_cfgs=settings)
    assert agent.cfgs.algo_cfgs.steps_per_epoch == epoch
    # One step, so that the epoch is not charged for compiling the environment.
    env = agent.agent._env
    env.reset()
    env.step(import_module("torch").zeros(1, *env.action_space.shape))

    def run() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            agent.learn()

    return Workload("OmniSafe", env_id, "PPOLag", 1, epoch, run)
