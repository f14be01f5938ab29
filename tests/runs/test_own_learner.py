"""A user's learner, written with public names alone, and the mistakes that one can hold."""

import inspect
import json
import runpy
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.training.train_state import TrainState
from helpers import KEY, assert_close, assert_same_trees
from jax.tree_util import Partial
from toys import Dial, made

import jaxsafe
from jaxsafe.algorithms.registry import RESERVED
from jaxsafe.reports.report import write_report

pytestmark = pytest.mark.usefixtures("own_algorithms")

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_learner.py"
TASK = made(Dial)
USUAL = {"seeds": 2, "cost_limit": 1, "episodes": 4, "progress": False}


def act(dials, key, obs):
    return dials


class Ramp(jaxsafe.Learner):
    """Both dials start at a tenth of a random digit, and rise by `rate` in each update.

    Its state has a key, bfloat16, and an optimiser that closes over a traced setting.
    """

    class Settings(jaxsafe.Learner.Settings):
        steps: int = 32
        num_envs: int = 2
        rollout_steps: int = 4
        rate: float = 0.01
        clip: float = np.inf

    network = architecture = "A user's names, which train must leave alone."

    def init(self, key):
        dials = jnp.full(2, jax.random.randint(key, (), 1, 9) / 10)
        sgd = optax.sgd(2 * self.settings.rate / 2)
        return {
            "train": TrainState.create(apply_fn=None, params={"dials": dials}, tx=sgd),
            "lanes": self.start_lanes(Partial(act, dials), key),
            "count": jnp.bfloat16(0),
        }

    def update(self, state):
        lanes, _, metrics = self.collect(state["lanes"], self.policy(state))
        train = state["train"].apply_gradients(grads={"dials": -jnp.ones(2)})
        new = {"train": train, "lanes": lanes, "count": state["count"] + 1}
        return new, metrics | {"count": new["count"]}

    def policy(self, state):
        return Partial(act, state["train"].params["dials"])


def variant(**members):
    return type("Ramp", (Ramp,), members)


def train(kind=Ramp, **options):
    jaxsafe.register_algorithm("ramp", kind)
    return jaxsafe.train(*TASK, "ramp", **USUAL | options)


def load(folder, seed=None):
    return jaxsafe.load_policy(folder, seed, env=TASK[0], params=TASK[1])


def test_it_trains_resumes_and_loads(tmp_path, interrupted):
    whole = train(out=tmp_path / "whole")
    first = [jax.random.randint(jax.random.key(seed), (), 1, 9) / 10 for seed in (0, 1)]
    dials = np.array(first)[:, None] + 0.01 * np.arange(5)
    assert_close(whole.progress["cost"], 8 * dials[:, :4])
    assert_close(whole.progress["return"], 8 * (2 * dials - dials**2)[:, :4])
    assert whole.progress["count"].tolist() == [[1, 2, 3, 4]] * 2
    assert_close([seed["cost"] for seed in whole.summary["seeds"]], 8 * dials[:, 4])

    interrupted(2, lambda: train(out=tmp_path / "broken"))
    with pytest.raises(jaxsafe.InputError, match=r"does not fit this learner.*'more'.*not stored"):
        train(
            variant(
                init=lambda self, key: Ramp.init(self, key) | {"more": 0},
                update=lambda self, state: (state, Ramp.update(self, state)[1]),
            ),
            out=tmp_path / "broken",
            resume=True,
        )
    for _ in range(2):  # The second only reads it.
        assert_same_trees(train(out=tmp_path / "broken", resume=True).actors, whole.actors)
    tables = [(tmp_path / name / "progress.csv").read_text() for name in ("whole", "broken")]
    assert tables[0] == tables[1]
    assert_close(load(tmp_path / "broken", 1)(KEY, None), [dials[1, 4]] * 2)


def test_without_its_code_a_run_is_reported_and_never_played(tmp_path):
    train(out=tmp_path)
    with pytest.raises(jaxsafe.InputError, match="as env= and params="):
        jaxsafe.load_policy(tmp_path)
    for policy, message in [
        (lambda dials: Partial(lambda x, key, obs: x / 2, dials), "takes other actions"),
        (lambda dials: Partial(act, dials[:1]), r"is stored as float32\[2, 2\], not float32\[2, 1"),
    ]:
        changed = variant(policy=lambda _, state, of=policy: of(state["train"].params["dials"]))
        jaxsafe.register_algorithm("ramp", changed)
        with pytest.raises(jaxsafe.InputError, match=message):
            load(tmp_path)
    manifest = tmp_path / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"algo": "absent"}))
    with pytest.raises(jaxsafe.InputError, match=r"'absent', which is not registered.*--import"):
        jaxsafe.load_run(tmp_path)
    (row,) = write_report([tmp_path])["tasks"][0]["learners"]
    assert (row["learner"], row["seeds"]) == ("absent", 2)


@pytest.mark.slow
def test_named_limits_divergence_and_sweeps():
    run = train(cost_limit={"second": 1})
    assert_close(run.progress["cost/second"], run.progress["cost"] / 2)

    def init(self, key):
        state = Ramp.init(self, key)
        is_first = (jax.random.key_data(key) == 0).all()
        dials = jnp.where(is_first, jnp.nan, state["train"].params["dials"])
        return state | {"train": state["train"].replace(params={"dials": dials})}

    assert list(train(variant(init=init)).summary["diverged"]) == ["0"]
    jaxsafe.register_algorithm("ramp", Ramp)
    learner = jaxsafe.make_learner(*TASK, "ramp")
    fit = jax.vmap(lambda rate: learner.with_settings(rate=rate).fit(KEY)[1].episodes.cost)
    assert_close(np.diff(fit(jnp.array([0.01, 0.02]))), [[0.08] * 3, [0.16] * 3], atol=1e-5)


def giving(change):
    """A learner whose update gives `change(state, metrics)`."""
    return variant(
        update=lambda self, state: change(state, {"episodes": 1, "return": 0, "cost": 0})
    )


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (giving(lambda state, metrics: state), r"Ramp.update must return \(state, metrics\)"),
        (giving(lambda state, metrics: (state, 1.0)), "as a dict, not float"),
        (giving(lambda state, metrics: (state, {"cost": 0})), "lack 'episodes', 'return'"),
        (giving(lambda s, metrics: (s, metrics | {"kl": jnp.ones(3)})), r"'kl'.*has shape \(3,\)"),
        (giving(lambda s, metrics: (s, metrics | {"=1+1": 0})), "cannot name a metric"),
        (giving(lambda s, m: (s | {"count": 1}, m)), r"\['count'\] was bfloat16\[\] and is int32"),
        (variant(init=lambda self, key: {"tx": optax.sgd(1)}), r"\['tx'\].init is a function"),
        (variant(init=lambda self, key: setattr(self, "env", 1)), "Keep what changes in the state"),
        (variant(policy=lambda self, state: lambda key, obs: 0), "must return a jaxsafe.Policy"),
        (
            variant(policy=lambda _, s: Partial(lambda x, *_: x + s["count"], jnp.ones(2))),
            "reads arrays from a closure",
        ),
    ],
)
def test_a_broken_contract_is_named_and_leaves_nothing(kind, message, tmp_path):
    with pytest.raises(jaxsafe.InputError, match=message):
        train(kind, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


class Reserved(jaxsafe.Learner.Settings):
    seed: int = 0


with warnings.catch_warnings(action="ignore"):  # Pydantic warns of it too.

    class Shadowing(jaxsafe.Learner.Settings):
        batch_size: int = 64


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("PPO_Lag", Ramp, "names the built-in algorithm ppo-lag"),
        ("CPPOPID", Ramp, "names the built-in algorithm ppo-pid"),
        ("ramp", type("Other", (Ramp,), {}), "already registered, for Ramp"),
        ("Ra-mp", Ramp, "'ramp' is already registered"),
        ("../up", Ramp, "cannot name an algorithm and its folders"),
        ("new", dict, "is a subclass of jaxsafe.Learner"),
        ("new", jaxsafe.Learner, r"needs a method init\(self, key\)"),
        ("new", variant(update=lambda self: 0), r"needs a method update\(self, state\)"),
        ("new", variant(Settings=dict), "must subclass jaxsafe.Learner.Settings"),
        ("new", variant(Settings=Reserved), "seed is an argument of train"),
        ("new", variant(Settings=Shadowing), "batch_size follows from steps"),
        ("new", variant(__annotations__={"rate": float}, rate=1), "no annotated field"),
    ],
)
def test_a_bad_registration_is_named(name, kind, message):
    jaxsafe.register_algorithm("ramp", Ramp)
    with pytest.raises(jaxsafe.InputError, match=message):
        jaxsafe.register_algorithm(name, kind)


def test_settings_and_limits_are_checked():
    assert set(inspect.signature(jaxsafe.train).parameters) - {"steps", "settings"} == RESERVED
    for options, message in [({"rat": 1}, "Did you mean 'rate'"), ({"num_envs": 0}, "above 0")]:
        with pytest.raises(jaxsafe.InputError, match=message):
            train(**options)
    learner = jaxsafe.make_learner(*TASK, "ramp", cost_limit={"second": 3})
    assert learner.cost_limits == {"cost/second": 3}
    with pytest.raises(jaxsafe.InputError, match="was given limits by name"):
        _ = learner.cost_limit


@pytest.mark.slow
def test_the_commands_take_it(command, as_json):
    own = ["--import", EXAMPLE]
    Path("grid.toml").write_text(
        'envs = ["CartPole-v1"]\nalgos = ["reinforce-lag"]\nsteps = 64\n'
        "settings = {num_envs = 2, rollout_steps = 16}\nsweep.learning_rate = [0.1, 0.2]"
    )
    assert [cell["status"] for cell in as_json("grid", "grid.toml", *own)["cells"]] == [
        "trained"
    ] * 2
    assert len(as_json("report", "runs/grid")["tasks"][0]["learners"]) == 2
    flags = ["--algo", "reinforce-lag", "--steps", 64, "--set", "num_envs=2", "--out", "run"]
    trained = as_json("train", "CartPole-v1", *own, *flags)
    assert as_json("evaluate", "run", *own)["seeds"] == trained["seeds"]


@pytest.mark.slow
def test_the_example_learns_to_balance_within_its_limit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = runpy.run_path(str(EXAMPLE))["main"]()
    assert result.returns.mean() > 450
    assert result.cost.mean() < 25  # CartPole's own limit; training holds sampled play to 5.
    assert not any(tmp_path.iterdir())
