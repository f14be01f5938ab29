"""The benchmark's check of a device against the CPU."""

import agreement
import jax
import numpy as np
import pytest
import report
from agreement import Task, Totals
from helpers import as_on_an_accelerator

import jaxsafe

CPU = Totals(
    *np.array([[100] * 8, [200] * 8, [0] * 4 + [50] * 4, [9] * 8], float), np.full((9, 8, 2), 10.0)
)


@pytest.mark.parametrize(
    ("field", "lanes", "value", "agrees"),
    [
        ("returns", range(8), 100.1, True),
        ("returns", [0], 100.3, False),
        ("returns", [0], np.nan, False),
        ("returns", [6, 7], 90, True),
        ("returns", [5, 6, 7], 90, False),
        ("cost", [5, 6, 7], 51, False),
        ("length", [5, 6, 7], 8, False),
        ("obs", range(8), 10.005, True),
        ("obs", [5, 6, 7], 10.02, False),
        ("cost", [3], 1e-6, False),
        ("cost", [7], 0, False),
    ],
)
def test_the_verdict_where_two_lanes_are_planned(field, lanes, value, agrees):
    changed = getattr(CPU, field).copy()
    (changed[-1] if field == "obs" else changed)[list(lanes)] = value
    assert agreement.verdict(CPU, CPU._replace(**{field: changed}), 2)["agrees"] is agrees


def test_a_full_run_takes_every_id():
    assert {task.id for task in agreement.tasks(quick=False)} == set(jaxsafe.list_envs())


@pytest.mark.slow
@pytest.mark.parametrize(("error", "words"), [(0, "agrees with"), (0.01, "DOES NOT AGREE")])
@pytest.mark.parametrize(("env_id", "field"), [("UC-v0", "P_max"), ("Acrobot-v1", "link_mass_2")])
def test_a_device_whose_parameters_are_off_is_found_out(env_id, field, error, words, monkeypatch):
    def play(env, params, actions, device, real=agreement.play):
        if device != "card":
            return real(env, params, actions, device)
        with as_on_an_accelerator():
            off = params.replace(**{field: getattr(params, field) * (1 + error)})
            return real(env, off, actions, jax.devices("cpu")[0])

    monkeypatch.setattr(agreement, "play", play)
    rows = list(agreement.rows("card", [Task(env_id, "corrected")]))
    assert rows[0]["zero_cost"] > 0
    assert words in report.agreement({"agreement": rows, "device_kind": "card", "failed": {}})
