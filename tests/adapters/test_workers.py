"""Worker processes either work or stop with the remedy."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

START = """
import multiprocessing, signal, warnings
import gymnasium, numpy, jaxsafe
warnings.simplefilter("ignore")
ID, fork = "jaxsafe/CartPole-v1", multiprocessing.get_context("fork")

def forked(work):
    def report():
        signal.alarm(600)  # A hang must not outlive the test.
        try:
            work()
            print("works", flush=True)
        except jaxsafe.InputError as error:
            print("refused" if "spawn" in str(error) else error, flush=True)
    (worker := fork.Process(target=report)).start()
    worker.join()

def lanes(context):
    return gymnasium.make_vec(ID, 2, "async", vector_kwargs={"context": context})
"""


def printed(script):
    command = [sys.executable, "-c", START + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=1_800)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_gymnasiums_forked_workers_give_the_remedy_and_it_works():
    script = """
try:
    lanes("fork").reset(seed=0)
except jaxsafe.InputError as error:
    print('vector_kwargs={"context": "spawn"}' in str(error))
obs, _ = lanes("spawn").reset(seed=[3, 8])
print(numpy.array_equal(obs[1], gymnasium.make(ID).reset(seed=8)[0]))
"""
    assert printed(script) == ["True", "True"]


def test_any_fork_works_before_jax_has_started_and_is_refused_after():
    script = """
forked(lambda: gymnasium.make(ID).reset(seed=0))
import jax; jax.numpy.zeros(1)
forked(lambda: gymnasium.make(ID))
env = gymnasium.make(ID)
env.reset(seed=0)
forked(env.reset)
forked(lambda: env.step(0))
forked(lambda: gymnasium.make(ID))
forked(lambda: gymnasium.make_vec(ID, 2))
forked(lambda: jaxsafe.make("CartPole-v1"))
(task, params), key = jaxsafe.make("CartPole-v1"), jax.random.key(0)
forked(lambda: jaxsafe.evaluate(task, params, lambda key, obs: 0, key))
print(env.step(0)[1])
"""
    assert printed(script) == ["works", *["refused"] * 7, "1.0"]
