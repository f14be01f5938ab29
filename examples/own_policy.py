"""A NumPy policy with a memory, evaluated and audited.

python own_policy.py
jaxsafe audit CartPole-v1 --policy own_policy.py:make_policy --out results
"""

from typing import Any

import jax
import numpy as np

import jaxsafe


def control(obs: np.ndarray, last_angle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Push towards where the pole will be. Each row is one copy of the environment.

    It takes the pole's speed from two angles, so it never reads the sensor `theta_dot`.
    """
    x, x_dot, angle, _ = obs.T
    angular_speed = np.nan_to_num((angle - last_angle) / 0.02)
    return angle + 0.2 * angular_speed + 0.02 * x + 0.06 * x_dot > 0, angle


def make_policy(env: Any, params: Any) -> jaxsafe.Policy:
    return jaxsafe.host_policy(control, memory=np.nan)


def main() -> jaxsafe.Audit:
    env, params = jaxsafe.make("CartPole-v1", max_steps_in_episode=100)
    policy, key = make_policy(env, params), jax.random.key(0)
    print(jaxsafe.evaluate(env, params, policy, key))
    audit = jaxsafe.audit(env, params, policy, key, kinds=["noise"], detector="linear")
    print(audit)
    return audit


if __name__ == "__main__":
    main()
