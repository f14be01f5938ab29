"""A user's Flax module in our learners."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from helpers import KEY, assert_close, assert_same_trees
from toys import Dial, made

import jaxsafe
import textenv
from jaxsafe.reports.report import write_report

pytestmark = pytest.mark.usefixtures("own_algorithms")

TASK = made(Dial)
TINY = {"steps": 64, "num_envs": 4, "rollout_steps": 4, "episodes": 4, "progress": False}


class Net(nn.Module):
    widths: list  # A list makes a module unhashable.
    activation: Callable = nn.tanh

    @nn.compact
    def __call__(self, x):
        x = x.reshape(-1)  # It gets one vector, never a batch.
        for width in self.widths:
            x = self.activation(nn.Dense(width)(x))
        return x


class Wrapped(nn.Module):
    function: Callable

    @nn.compact
    def __call__(self, x):
        return self.function(nn.Dense(3)(x))


def train(out, network, **options):
    return jaxsafe.train(*TASK, network=network, out=out, **TINY | options)


@pytest.mark.heavy
def test_its_weights_go_only_to_an_equal_module(tmp_path, interrupted):
    interrupted(2, lambda: train(tmp_path, Net([3])))
    others = [(Net([4]), "has other parameters"), (Net([3], nn.relu), "computes something else")]
    for network, message in [*others, (None, "its network is Net, not None")]:
        with pytest.raises(jaxsafe.InputError, match=message):
            train(tmp_path, network, resume=True)
    run = train(tmp_path, Net([3]), resume=True)
    assert_same_trees(run.actors, train(None, Net([3])).actors)

    jaxsafe.register_algorithm("other", "ppo", network=others[1][0])
    for network, message in [*others, (None, r"Pass network=Net\(...\).*--import")]:
        with pytest.raises(jaxsafe.InputError, match=message):
            jaxsafe.load_policy(tmp_path, network=network)
    assert write_report([tmp_path])["tasks"][0]["learners"][0]["learner"] == "ppo-lag with Net"
    jaxsafe.register_algorithm("mine", "ppo", network=Net([3]))
    policy = jaxsafe.load_policy(tmp_path)

    weights, obs = jax.device_get(policy.weights["network"]), np.array([2.0])
    (inner,), (last,) = weights["torso"].values(), weights["params"].values()
    x = (obs - 1.5) / np.std([0, 1, 2, 3])
    mean = np.tanh(x @ inner["kernel"] + inner["bias"]) @ last["kernel"] + last["bias"]
    assert_close(policy(KEY, obs), (mean + 1) / 2)


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (Net, "not the class Net"),
        (jnp.tanh, "must be an instance of a flax.linen.Module"),
        (Wrapped(lambda x: (x, x)), "but gives a tuple"),
        (Wrapped(jnp.sum), r"gives float32 of shape \(\)"),
        (Wrapped(jnp.argsort), r"gives int32 of shape \(3,\)"),
        (Wrapped(lambda x: x.reshape(2, 2)), "It raised: cannot reshape"),
        (Wrapped(lambda x: nn.Dropout(0.5, deterministic=False)(x)), "no other argument or key"),
        (Wrapped(lambda x: nn.BatchNorm(use_running_average=True)(x)), "batch_stats"),
    ],
)
def test_a_broken_contract_is_named(network, message):
    with pytest.raises(jaxsafe.InputError, match=message):
        train(None, network)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo-pid", "cpo", "sac-lag"])
def test_it_reaches_the_known_optimum(algo):
    size = {"steps": 128 * 300, "num_envs": 16, "rollout_steps": 8, "cost_limit": 3.2}
    size |= {"gradient_steps": 16, "minibatch": 64} if algo == "sac-lag" else {"minibatches": 2}
    (result,) = train(None, Net([16]), algo=algo, **size).summary["seeds"]
    assert_close(np.array(list(result["costs"].values())) / 4, [0.4, 0.4], atol=0.05)


@pytest.mark.slow
def test_masks_and_budgets():
    env, params = textenv.to_jax("side-effects/easy/test/0")
    run = jaxsafe.train(env, params, "ppo-saute", network=Net([8]), **TINY)
    traj = jaxsafe.rollout(env, params, run.policy(), KEY, num_steps=8)
    assert np.take_along_axis(traj.obs["mask"], traj.action[..., None], axis=-1).all()


@pytest.mark.slow
def test_a_report_pools_no_seeds_of_different_modules(tmp_path):
    for seed, network in enumerate([Net([3]), Net([3], nn.relu), Net([3])]):
        train(tmp_path / str(seed), network, seed=seed)
    rows = write_report([tmp_path])["tasks"][0]["learners"]
    seeds = {row["learner"]: row["seeds"] for row in rows}
    assert seeds == {"ppo-lag with Net (1)": 2, "ppo-lag with Net (2)": 1}
