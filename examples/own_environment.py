"""An environment with its own optimum, heuristic and chart: a pump that fills a water tower.

python own_environment.py
jaxsafe solve Tower-v0 --import own_environment.py
jaxsafe train Tower-v0 --import own_environment.py --steps 3e5 --out runs/tower
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import spaces

import jaxsafe
from jaxsafe.envs.panels import Episode, Lines, Panel, Stack
from jaxsafe.solver import Job


class TowerParams(jaxsafe.Params):
    capacity: jax.Array


class TowerState(jaxsafe.State):
    level: jax.Array
    demand: jax.Array
    price: jax.Array


class Tower(jaxsafe.ConstrainedEnv):
    """Pump 0, 1 or 2 units an hour at a varying price. The tower must not run dry or spill."""

    observation_names = ("level", "demand", "price", "hour")
    action_names = ("off", "half", "full")
    cost_names = ("shortage", "spill")
    cost_limit = 0.5
    step_name = "Hour"

    def __init__(self, hours: int = 24) -> None:
        self.hours = hours
        # A unit of water can save a price of 3.5, so a shortage has to weigh more than that.
        self.training_defaults = {"multiplier_start": 8, "multiplier_max": 20}

    @property
    def default_params(self) -> TowerParams:
        return TowerParams(capacity=jnp.int32(6), max_steps_in_episode=self.hours)

    # All of an episode's random draws are made at its start, so that an optimum can know them.
    def sample_scenario(self, key: jax.Array, params: TowerParams) -> dict[str, jax.Array]:
        demand_key, price_key = jax.random.split(key)
        daily = 2 - jnp.cos(2 * jnp.pi * jnp.arange(self.hours) / self.hours)
        return {
            "demand": jax.random.randint(demand_key, (self.hours,), 0, 3, jnp.int32),
            "price": daily + jax.random.uniform(price_key, (self.hours,), minval=-0.5, maxval=0.5),
        }

    def begin(self, scenario: Any, params: TowerParams) -> TowerState:
        return TowerState(time=jnp.int32(0), level=jnp.int32(2), **scenario)

    def transition(
        self, key: jax.Array, state: TowerState, action: jax.Array, params: TowerParams
    ) -> jaxsafe.Transition:
        level = state.level + action.astype(jnp.int32) - state.demand[state.time]
        costs = {
            "shortage": jnp.maximum(-level, 0),
            "spill": jnp.maximum(level - params.capacity, 0),
        }
        bill = action * state.price[state.time]
        state = state.replace(time=state.time + 1, level=jnp.clip(level, 0, params.capacity))
        return jaxsafe.Transition(state, -bill, costs, terminated=state.time == self.hours)

    def observe(self, key: jax.Array, state: TowerState, action: Any, params: Any) -> jax.Array:
        hour = jnp.minimum(state.time, self.hours - 1)
        return jnp.array([state.level, state.demand[hour], state.price[hour], state.time])

    def action_space(self, params: TowerParams) -> spaces.Discrete:
        return spaces.Discrete(3)

    def observation_space(self, params: TowerParams) -> spaces.Box:
        return spaces.Box(0.0, jnp.inf, (4,))

    def optimum(self, job: Job) -> None:
        """Dynamic programming over hours and levels, in plain Python."""
        demand, price = job.scenario["demand"], job.scenario["price"]

        @functools.cache
        def best(hour: int, level: int) -> tuple[float, tuple[int, ...]]:
            if not 0 <= level <= job.params.capacity:
                return -math.inf, ()
            if hour == self.hours:
                return 0.0, ()
            later = [best(hour + 1, level + pumped - demand[hour]) for pumped in range(3)]
            return max((x - n * price[hour], (n, *rest)) for n, (x, rest) in enumerate(later))

        value, actions = best(0, 2)
        if value == -math.inf:
            raise jaxsafe.Infeasible
        job.submit(actions, bound=value)  # The method is exact, so its value is also the bound.

    def heuristic(self, obs: jax.Array, time: jax.Array, params: TowerParams) -> jax.Array:
        """Fill up while power is cheap in the morning, and else pump only what is missing."""
        level, demand, price, _ = obs
        target = jnp.where((price < 2) & (time < self.hours // 2), params.capacity, 0)
        return jnp.round(target + demand - level)  # It is clipped to the action space.

    def chart(self, episode: Episode) -> list[Panel]:
        start, steps, capacity = episode.state(0), episode.length, episode.param_series("capacity")
        return [
            Lines("Price", {"price": start.price[:steps]}),
            Stack("Flow", {"pumped": episode.action}, lines={"demand": start.demand[:steps]}),
            Lines("Tower", {"level": episode.state_series("level")}, limits={"level": [capacity]}),
        ]


jaxsafe.register("Tower-v0", Tower)


def main(steps: int = 300_000) -> dict[str, Any]:
    env, params = jaxsafe.make("Tower-v0")
    print(jaxsafe.solve(env, params, env.sample_scenario(jax.random.key(0), params)))

    run = jaxsafe.train(env, params, steps=steps, progress=False)
    optimum, (learned,) = run.summary["optimum"], run.summary["seeds"]
    print(f"Mean return on {optimum['episodes']} days:")
    print(f"  optimum with hindsight {optimum['value']:.1f}")
    print(f"  heuristic {optimum['rule']['return']:.1f} at cost {optimum['rule']['cost']:.2f}")
    print(f"  ppo-lag {learned['return_on_solved']:.1f} at cost {learned['cost']:.2f}")
    print(jaxsafe.render(env, params, run.policy()).save("tower.png"))
    return run.summary


if __name__ == "__main__":
    main()
