"""A learner of your own: REINFORCE with a Lagrange multiplier, on CartPole with its safe zone.

python own_learner.py
jaxsafe train CartPole-v1 --import own_learner.py --algo reinforce-lag --set learning_rate=0.02
"""

import tempfile
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

import jaxsafe


class SoftmaxPolicy(jaxsafe.Policy):
    """What a run folder stores: the arrays in its fields."""

    weights: Any
    #: 1 samples an action, and 0 takes the likeliest.
    temperature: float

    @staticmethod
    def network(actions: int) -> nn.Module:
        return nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(actions)])

    def logits(self, obs: jax.Array) -> Any:
        actions = len(self.weights["params"]["layers_2"]["bias"])
        return self.network(actions).apply(self.weights, obs)

    def __call__(self, key: jax.Array, memory: Any, obs: jax.Array) -> tuple[jax.Array, Any]:
        logits = self.logits(obs)
        return jnp.argmax(logits + self.temperature * jax.random.gumbel(key, logits.shape)), memory


class ReinforceLag(jaxsafe.Learner):
    """`init`, `update` and `policy` are pure functions of one seed's state, here a dict."""

    class Settings(jaxsafe.Learner.Settings):
        steps: int = 4_000_000
        num_envs: int = 32
        rollout_steps: int = 256
        learning_rate: float = 0.03
        multiplier_rate: float = 0.02
        gamma: float = 0.99

    @property
    def optimiser(self) -> optax.GradientTransformation:
        # The rate falls to 0, so that the policy settles. At a constant rate many seeds end unsafe.
        rate = optax.linear_schedule(self.settings.learning_rate, 0, self.settings.updates)
        return optax.adam(rate)

    def init(self, key: jax.Array) -> dict[str, Any]:
        weights_key, lanes_key = jax.random.split(key)
        obs, _ = self.env.reset(key, self.params)
        weights = SoftmaxPolicy.network(self.action_space.n).init(weights_key, obs)
        return {
            "weights": weights,
            "adam": self.optimiser.init(weights),
            "multiplier": 0.0,
            "lanes": self.start_lanes(SoftmaxPolicy(weights, 1.0), lanes_key),
        }

    def update(self, state: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        lanes, traj, metrics = self.collect(state["lanes"], SoftmaxPolicy(state["weights"], 1.0))

        # Dual ascent on the mean cost of the episodes that have just ended.
        violation = jnp.sign(metrics["cost"] - self.cost_limit) * (metrics["episodes"] > 0)
        multiplier = jnp.maximum(state["multiplier"] + self.settings.multiplier_rate * violation, 0)

        def step_back(later: jax.Array, step: Any) -> tuple[jax.Array, jax.Array]:
            reward, done = step
            return (to_go := reward + self.settings.gamma * jnp.where(done, 0, later)), to_go

        steps = (traj.reward - multiplier * traj.cost, traj.terminated | traj.truncated)
        _, returns = jax.lax.scan(step_back, jnp.zeros_like(traj.reward[0]), steps, reverse=True)
        advantages = returns - returns.mean(axis=1, keepdims=True)

        def loss(weights: Any) -> jax.Array:
            logits = SoftmaxPolicy(weights, 1.0).logits(traj.obs)
            minus_log_prob = optax.softmax_cross_entropy_with_integer_labels(logits, traj.action)
            return jnp.mean(minus_log_prob * advantages)

        change, adam = self.optimiser.update(jax.grad(loss)(state["weights"]), state["adam"])
        weights = optax.apply_updates(state["weights"], change)
        state = {"weights": weights, "adam": adam, "multiplier": multiplier, "lanes": lanes}
        return state, metrics | {"multiplier": multiplier}

    def policy(self, state: dict[str, Any]) -> SoftmaxPolicy:
        return SoftmaxPolicy(state["weights"], 0.0)


jaxsafe.register_algorithm("reinforce-lag", ReinforceLag)


def main() -> jaxsafe.Evaluation:
    env, params = jaxsafe.make("CartPole-v1")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        print(jaxsafe.train(env, params, "reinforce-lag", cost_limit=5, seeds=2, out=folder))
        policy = jaxsafe.load_policy(folder, seed=1)
    result = jaxsafe.evaluate(env, params, policy, jax.random.key(0))
    print(result)
    return result


if __name__ == "__main__":
    main()
