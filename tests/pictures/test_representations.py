"""How results and progress show in a notebook."""

import sys
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
from rich.console import Console
from toys import Dial, made

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.reports import bars
from jaxsafe.reports.status import counting


def test_results_are_summed_up():
    costs = {"heat": np.array([0.0, 2e-5]), "wear": np.array([3.0, 3.0])}
    flags = np.array([True, False])
    result = jaxsafe.Evaluation(np.array([1e3, 3e3]), costs["wear"], costs, np.array([4, 6]), flags)
    assert repr(result).splitlines() == [
        "<Evaluation of 2 episodes: mean ± standard deviation",
        "  zero cost  0%",
        "  return     2,000 ± 1,000",
        "  cost       3",
        "    heat     1e-05 ± 1e-05",
        "    wear     3",
        "  length     5 ± 1",
        "  failed     50%>",
    ]
    assert repr(jaxsafe.Plan(99.0, 100.0, 0.0, np.zeros((24, 3)), 1.0)) == (
        "<Plan of 24 steps: return 99 at cost 0; bound 100, gap 1.000%, not proven>"
    )


def test_parameters_and_faults_are_listed():
    class Plant(jaxsafe.Params):
        price: jax.Array
        demand: jax.Array

    plant = Plant(price=np.float32([0.1, 2]), demand=np.arange(24, dtype=np.int32).reshape(12, 2))
    lines = ["max_steps_in_episode: 1000", "price: [0.1, 2]", "demand: int32[12, 2] from 0 to 23>"]
    assert repr(plant) == "\n  ".join(["<Plant", *lines])
    drift = anomalies.drift(0.25, onset=(3, 5))
    assert repr(drift) == "<Anomaly: drift, rate 0.25, after step 3 to 5>"
    assert repr(anomalies.stack([drift] * 2)) == "<Anomaly, a batch of 2 members: drift>"
    faulty = anomalies.inject(*made(Dial), drift)[1]
    assert f"\n  anomaly: {drift!r}" in repr(faulty)
    seen = []
    shapes = jax.eval_shape(lambda tree: seen.append(repr(tree)) or tree, faulty)
    assert all("drift" in text for text in (*seen, repr(shapes)))


def test_a_trajectory_is_summed_up_and_can_be_printed_while_traced():
    env, params = made(Dial)
    play = partial(jaxsafe.rollout, env, params, lambda key, obs: np.full(2, 0.5), num_steps=9)
    assert repr(play(jax.random.key(0))) == (
        "<Trajectory of 9 steps in 1 environment: 2 episodes ended; reward 1.5 and cost 1 a step>"
    )
    seen = []
    shapes = jax.eval_shape(lambda key: seen.append(repr(t := play(key))) or t, jax.random.key(0))
    assert all("reward=float32[9, 1]" in text for text in (*seen, repr(shapes)))


def test_a_notebooks_bar_is_one_output_that_is_updated_and_then_cleared(monkeypatch, recwarn):
    shown = []

    def update(bar, raw=False):
        shown.append(bar["text/plain"] if raw else bar.tasks[0].description)

    def display(bar, display_id):
        shown.append("new output")
        return SimpleNamespace(update=update)

    monkeypatch.setattr(bars, "Console", partial(Console, force_jupyter=True))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with counting(2, enabled=True) as begin:
        begin("first")
        begin("second")
    with counting(2, enabled=False) as begin:
        begin("unseen")
    assert (shown, len(recwarn)) == (["new output", "first", "second", ""], 0)
