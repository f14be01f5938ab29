"""Against the real torch and OmniSafe, which docs/guides/adapters.md says how to install."""

import copy
import csv
import json
import pickle
import re
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import jax
import numpy as np
import pytest
from toys import Walk

import jaxsafe

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not find_spec("omnisafe"), reason="install OmniSafe; see docs/guides/adapters.md"
    ),
]
DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def omnisafe():
    import_module("jaxsafe.adapters.omnisafe")
    return import_module("omnisafe")


@pytest.fixture
def short_chain(tmp_path):
    path = tmp_path / "chain.json"
    keys = jaxsafe.make("SupplyChain-v0", T=10)[0].spec.config
    path.write_text(json.dumps({"env_init_cfgs": keys}))
    return str(path)


def trained(omnisafe, algo, lanes, folder, env_cfgs, **algo_cfgs):
    settings = {
        "train_cfgs": {"total_steps": 640, "vector_env_nums": lanes, "torch_threads": 1},
        "algo_cfgs": {"steps_per_epoch": 320, "update_iters": 1, **algo_cfgs},
        "logger_cfgs": {"log_dir": str(folder), "use_tensorboard": False, "use_wandb": False},
        "env_cfgs": env_cfgs,
    }
    agent = omnisafe.Agent(algo, "SupplyChain-v0", custom_cfgs=settings)
    agent.learn()
    with next(folder.rglob("progress.csv")).open() as file:
        return agent, [{k: float(x) for k, x in row.items()} for row in csv.DictReader(file)]


@pytest.mark.parametrize("algo", ["PPOLag", "CPO"])
@pytest.mark.parametrize(("lanes", "key"), [(1, "env_init_config"), (16, "env_init_cfgs")])
def test_it_trains_on_a_config_file_and_logs_each_constraint(
    omnisafe, algo, lanes, key, short_chain, tmp_path
):
    agent, epochs = trained(omnisafe, algo, lanes, tmp_path, {key: {"config_file": short_chain}})
    assert [epoch["Metrics/EpLen"] for epoch in epochs] == [10, 10]
    assert np.isfinite([epoch["Loss/Loss_pi"] for epoch in epochs]).all()
    # OmniSafe sums the cost itself, over a window that in the first epoch holds that epoch alone.
    named = [x for name, x in epochs[0].items() if name.startswith("Costs/")]
    assert len(named) == 2
    assert min(named) > 0
    assert sum(named) == pytest.approx(epochs[0]["Metrics/EpCost"], rel=1e-4)
    agent.evaluate(num_episodes=1)


def test_an_off_policy_learner_trains_too(omnisafe, short_chain, tmp_path):
    cfgs = {"config_file": short_chain, "rules": "corrected"}
    _, epochs = trained(omnisafe, "SACLag", 1, tmp_path, cfgs, start_learning_steps=600, size=1000)
    assert epochs[-1]["Metrics/TestEpLen"] == 10
    assert epochs[-1]["Costs/stock_negative"] >= 0


class Log(list):
    store = list.append


@pytest.mark.usefixtures("clean_registry")
def test_lanes_that_end_apart_are_logged_apart(omnisafe):
    torch = import_module("torch")
    jaxsafe.register("Walk-v0", Walk)
    env, log = omnisafe.envs.core.make("Walk-v0", num_envs=3), Log()
    env.set_seed(0)
    start, strides = env.reset()[0][:, 0], torch.tensor([[1.0], [0.0], [1.0]])
    assert [env.step(strides)[-1] for _ in range(2)] == [{}, {}]
    obs, _, _, terminated, _, info = env.step(strides)
    assert terminated.tolist() == info["_final_observation"].tolist() == [True, False, True]
    assert (obs[:, 1].tolist(), info["final_observation"][:, 1].tolist()) == ([0, 3, 0], [3, 3, 3])
    for lane in (0, 2):
        env.spec_log(log)
        # From x, the walk is x past the wall after two strides and x + 1 after three.
        past = 2 * start[lane].item() + 1
        assert log[-1] == pytest.approx({"Costs/past_wall": past, "Costs/haste": 1.5}, rel=1e-5)
    assert not torch.equal(env.reset()[0][:, 0], start)


def test_what_omnisafe_cannot_take_is_refused(omnisafe):
    make = omnisafe.envs.core.make
    with pytest.raises(jaxsafe.InputError, match="flat Box spaces only"):
        make("CartPole-v1")
    with pytest.raises(jaxsafe.InputError, match="env_init_config must be a dictionary"):
        make("UC-v0", env_init_config="plant.json")
    with pytest.raises(jaxsafe.InputError, match="config_file is given twice"):
        make("UC-v0", config_file="a.json", env_init_cfgs={"config_file": "b.json"})


def test_safeor_make_replays_a_recording_of_upstream(omnisafe, reference):
    torch, folder = import_module("torch"), reference / "or" / "air_separation"
    env = jaxsafe.safeor_make("ASU1", folder / "asuenv_config.json")
    assert isinstance(env, omnisafe.envs.core.CMDP)
    recorded = np.load(folder / "default.npz")
    env.reset(seed=0)
    steps = [env.step(torch.as_tensor(action)) for action in recorded["actions"][0]]
    assert {value.dtype for value in steps[0][:5]} == {torch.float32}
    assert (steps[0][5], steps[0][1].shape, len(steps)) == ({}, (), env.max_episode_steps)
    assert [step[3].item() for step in steps[-2:]] == [0, 1]
    np.testing.assert_allclose([s[1] for s in steps], recorded["reward"][0], rtol=1e-4, atol=1e-3)
    total = recorded["cost"][0].sum()
    assert sum(env.env_spec_log.values()) == pytest.approx(total, rel=1e-4)
    env.spec_log(Log())
    assert set(env.env_spec_log.values()) == {0}


def test_safeor_make_keeps_the_published_rules_and_says_so(omnisafe, capsys):
    assert jaxsafe.safeor_make("SupplyChain-v0").rules == "published"
    assert "runs under published rules" in capsys.readouterr().err
    assert jaxsafe.safeor_make("SupplyChain-v0", rules="corrected").rules == "corrected"
    assert capsys.readouterr().err == ""
    assert omnisafe.envs.core.make("SupplyChain-v0").lanes.jax_env.spec.rules == "corrected"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("lanes", [0, 2])
def test_a_copy_goes_on_alike_whatever_is_done_to_the_tensors(omnisafe, clone, lanes):
    make = partial(omnisafe.envs.core.make, num_envs=lanes) if lanes else jaxsafe.safeor_make
    env = make("SupplyChain-v0", T=4)
    env.reset(seed=0)
    env.step(env.sample_action())
    clone = clone(env)
    for _ in range(3):
        expected = clone.step((action := env.sample_action()).clone())[:5]
        found = env.step(action)[:5]
        assert [x.tolist() for x in found] == [x.tolist() for x in expected]
        for tensor in (action, *found):
            tensor.fill_(1)
        assert env.env_spec_log == clone.env_spec_log


def test_the_optimal_actions_are_those_of_the_episode_at_hand():
    env = jaxsafe.safeor_make("SupplyChain-v0", rules="corrected", T=8)
    env.reset(seed=3)
    env.reset()
    steps = [env.step(action) for action in jaxsafe.optimal_simulation_actions(env, "gurobi")]
    assert sum(step[2] for step in steps) == 0
    core, params = env.lanes.jax_env, env.lanes.params
    traj = jaxsafe.rollout(
        core, params, jaxsafe.random_policy(core, params), jax.random.key(3), num_steps=9
    )
    best = jaxsafe.solve(core, params, {"demand": traj.carry.state.demand[0, :8]})
    assert sum(step[1] for step in steps) == pytest.approx(best.value, rel=1e-4)


@pytest.mark.parametrize("page", ["guides/adapters.md", "guides/from-safeor-gym.md"])
def test_the_examples_that_need_torch_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chain.json").write_text(json.dumps(jaxsafe.generate("SupplyChain-v0")))
    blocks = re.findall(r"```py\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    blocks = [block for block in blocks if "import rejax" not in block]
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})
