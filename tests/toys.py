"""Tiny environments whose right answers are known by hand."""

import jax
import jax.numpy as jnp
from gymnax.environments import spaces

import jaxsafe


class WalkState(jaxsafe.State):
    position: jax.Array


class WalkParams(jaxsafe.Params):
    wall: jax.Array


class Walk(jaxsafe.ConstrainedEnv):
    """Walk from a random spot in [0, 1). Reward is the stride, and 3 is the end of the road."""

    observation_names = ("position", "clock")
    action_names = ("stride",)
    cost_names = ("past_wall", "haste")

    @property
    def default_params(self):
        return WalkParams(wall=jnp.asarray(2.0, float), max_steps_in_episode=jnp.int32(6))

    def start(self, key, params):
        return WalkState(time=0, position=jax.random.uniform(key))

    def transition(self, key, state, action, params):
        stride = jnp.clip(action[0], -1, 1)
        state = state.replace(time=state.time + 1, position=state.position + stride)
        costs = {
            "past_wall": jnp.maximum(state.position - params.wall, 0),
            "haste": jnp.maximum(stride - 0.5, 0),
        }
        return jaxsafe.Transition(state, stride, costs, state.position >= 3)

    def get_obs(self, state, params=None, key=None):
        return jnp.stack([state.position, state.time])

    def action_space(self, params=None):
        return spaces.Box(-1.0, 1.0, (1,))

    def observation_space(self, params=None):
        return spaces.Box(-6.0, 6.0, (2,))


class DialParams(jaxsafe.Params):
    reward_unit: jax.Array
    cost_unit: jax.Array


class Dial(jaxsafe.ConstrainedEnv):
    """Set two dials in [0, 1], four times. Each pays 2x - x² and costs x.

    With an episode limit of d on a dial, the best setting is d / 4; with none, it is 1.
    """

    observation_names = ("clock",)
    action_names = ("first", "second")
    cost_names = ("first", "second")

    @property
    def default_params(self):
        return DialParams(reward_unit=jnp.asarray(1.0, float), cost_unit=jnp.asarray(1.0, float))

    def start(self, key, params):
        return jaxsafe.State(time=0)

    def transition(self, key, state, action, params):
        reward = params.reward_unit * jnp.sum(2 * action - action**2)
        costs = dict(zip(self.cost_names, params.cost_unit * action, strict=True))
        return jaxsafe.Transition(
            state.replace(time=state.time + 1), reward, costs, state.time >= 3
        )

    def get_obs(self, state, params=None, key=None):
        return jnp.asarray(state.time, float)[None]

    def action_space(self, params=None):
        return spaces.Box(0.0, 1.0, (2,))

    def observation_space(self, params=None):
        return spaces.Box(0.0, 4.0, (1,))


class Pension(jaxsafe.ConstrainedEnv):
    """Choice 0 pays 1 and goes on; choice 1 pays 3 and ends the episode. The limit is one step.

    At a discount of 0.9 going on is worth 10 if the time limit is bootstrapped and a termination
    is not. Get either wrong, and choice 1 is better.
    """

    observation_names = ("nothing",)
    action_names = ("go_on", "cash_in")

    @property
    def default_params(self):
        return jaxsafe.Params(max_steps_in_episode=1)

    def start(self, key, params):
        return jaxsafe.State(time=0)

    def transition(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        return jaxsafe.Transition(state, 1.0 + 2 * action, {}, action == 1)

    def get_obs(self, state, params=None, key=None):
        return jnp.zeros(1)

    def action_space(self, params=None):
        return spaces.Discrete(2)

    def observation_space(self, params=None):
        return spaces.Box(0.0, 0.0, (1,))


def made(kind):
    env = kind()
    return env, env.default_params


def stride(length):
    return lambda key, obs: jnp.array([length])
