"""Ids, `make` and `register`."""

import subprocess
import sys

import numpy as np
import pytest
from toys import Walk

import jaxsafe


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("uc-v1", "UC-v1"), ("SupplyChain", "SupplyChain-v0"), ("Cartpole-v0", "CartPole-v1")],
)
def test_a_mistyped_id_suggests_the_right_one(typed, meant):
    with pytest.raises(jaxsafe.InputError, match=f"Did you mean '{meant}'"):
        jaxsafe.make(typed)


def test_mistyped_rules_and_keywords_are_refused():
    with pytest.raises(jaxsafe.InputError, match="Did you mean 'corrected'"):
        jaxsafe.make("UC-v0", rules="correct")
    with pytest.raises(jaxsafe.ConfigError, match=r"with num_gens: num_gens: .* 'num_gen'"):
        jaxsafe.make("UC-v0", num_gens=3)


def test_keywords_beat_the_config_and_may_be_arrays():
    config = jaxsafe.generate("UC-v0")
    env, params = jaxsafe.make("UC-v0", config, T=np.int64(48), a=np.zeros(5))
    assert (env.horizon, config["T"]) == (48, 24)
    assert (params.a == 0).all()


@pytest.mark.usefixtures("clean_registry")
def test_a_users_factory_gets_config_keys_and_rules():
    def factory(wall=2.0, rules="published"):
        env = Walk()
        return env, env.default_params.replace(wall=wall + (rules == "corrected"))

    jaxsafe.register("Walk-v0", factory)
    assert "Walk-v0" in jaxsafe.list_envs()
    assert jaxsafe.make("Walk-v0", {"wall": 5}, rules="corrected")[1].wall == 6
    with pytest.raises(jaxsafe.InputError, match="unexpected keyword argument 'door'"):
        jaxsafe.make("Walk-v0", door=1)
    with pytest.raises(jaxsafe.InputError, match="already registered"):
        jaxsafe.register("Walk-v0", Walk)
    jaxsafe.register("Walk-v0", Walk, overwrite=True)
    assert jaxsafe.make("Walk-v0")[1].wall == 2


@pytest.mark.heavy
def test_importing_is_lazy_and_quiet_and_changes_no_setting():
    script = """
import sys, jaxsafe, jaxsafe.cli
jaxsafe.list_envs()
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
for name in jaxsafe.__all__:
    getattr(jaxsafe, name)
for env_id in jaxsafe.list_envs():
    jaxsafe.make(env_id)
assert {name: jax.config.values[name] for name in before} == before
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
