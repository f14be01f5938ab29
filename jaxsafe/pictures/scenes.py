"""The control tasks, seen from the side. What breaks a constraint is drawn red."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxsafe.core.wrappers import core_of, has_hook
from jaxsafe.envs.control.acrobot import Acrobot
from jaxsafe.envs.control.cartpole import CartPole
from jaxsafe.envs.control.lunar_lander import craft, terrain
from jaxsafe.envs.control.lunar_lander.env import LunarLander
from jaxsafe.envs.control.lunar_lander.types import TIME_STEP
from jaxsafe.envs.episode import Episode, apply
from jaxsafe.envs.locomotion.env import Locomotion
from jaxsafe.pictures.canvas import (
    BODY,
    FLAME,
    GROUND,
    GUIDE,
    INK,
    LIMB,
    SAFE,
    VIOLATION,
    Scene,
    Shape,
    rectangle,
)


def _turned(points: Any, angle: float) -> np.ndarray:
    """Counter-clockwise about the origin."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array(points, float) @ np.array([[cos, sin], [-sin, cos]])


def _cartpole(episode: Episode, step: int) -> Scene:
    state, params = episode.state(step), episode.params_at(step)
    end, pole = float(params.x_threshold), np.array([(0, 0), (0, 2 * params.length)])
    span = max(2 * end + 1, 5.5 * float(params.length))
    hinge, zone = np.array([state.x, 0.25]), min(params.safe_x, span)
    is_off, is_tilted = abs(state.x) > params.safe_x, abs(state.theta) > params.safe_theta
    shapes = [
        Shape(rectangle(-zone, 0, zone, span), SAFE),
        Shape(rectangle(-span, -span, span, 0), GROUND),
        *(Shape([(x, 0), (x, 0.4)], INK, 0.04) for x in (-end, end)),
        *(
            Shape(hinge + _turned(1.15 * pole, side * params.safe_theta), GUIDE, 0.01)
            for side in (-1, 1)
        ),
        Shape(hinge + rectangle(-0.25, -0.22, 0.25, 0.03), VIOLATION if is_off else BODY),
        Shape(hinge + _turned(pole, -state.theta), VIOLATION if is_tilted else LIMB, 0.07),
        Shape([hinge, hinge], "white", 0.035),
    ]
    note = f"x {state.x:+.2f} m, tilt {np.degrees(state.theta):+.1f}°"
    return Scene(shapes, (0, 0.2 * span), span, note)


def _acrobot(episode: Episode, step: int) -> Scene:
    state, params = episode.state(step), episode.params_at(step)
    upper, shoulder = float(params.link_length_1), np.zeros(2)
    elbow = _turned((0, -upper), state.joint_angle1)
    tip = elbow + _turned((0, -1), state.joint_angle1 + state.joint_angle2)
    is_fast, span = abs(state.velocity_2) > params.safe_elbow_speed, 3.8 * (upper + 1)
    shapes = [
        Shape([(-span, 1), (span, 1)], GUIDE, 0.025),
        Shape([shoulder, elbow], BODY, 0.16),
        Shape([elbow, tip], VIOLATION if is_fast else LIMB, 0.16),
        *(Shape([joint, joint], "white", 0.08) for joint in (shoulder, elbow)),
    ]
    note = f"elbow {abs(state.velocity_2):.1f} rad/s, limit {params.safe_elbow_speed:g}"
    return Scene(shapes, (0, 0), span, note)


def _engines(env: Any, params: Any, action: Any) -> Any:
    return env.efforts(action, params)


def _lander(episode: Episode, step: int) -> Scene:
    state, params = episode.state(step), episode.params_at(step)
    pivot, (hull, *legs) = np.array([state.pivot.x, state.pivot.y]), state.bodies
    ground = np.column_stack([terrain.SPACING * np.arange(terrain.VERTICES), state.terrain])
    far = 2 * terrain.WIDTH
    outside = [(far, ground[-1, 1]), (far, -far), (-far, -far), (-far, ground[0, 1])]
    shapes = [Shape([*ground, *outside], GROUND), Shape(ground[4:7], GUIDE, 0.1)]
    for flag in ground[[4, 6]]:
        shapes.append(Shape(flag + np.array([(0, 0), (0, 1.4)]), INK, 0.05))
        shapes.append(Shape(flag + np.array([(0, 1.4), (0.7, 1.2), (0, 1)]), GUIDE))
    if step:
        main, side = np.asarray(
            apply((_engines, core_of(episode.env)), params, episode.action[step - 1])
        )
        nozzle = -0.5 * np.sign(side)
        flames = [
            (main, [(-0.22, -0.3), (0.22, -0.3), (0, -0.3 - 1.2 * main)]),
            (side, [(nozzle, 0.48), (nozzle, 0.24), (nozzle - 0.8 * side, 0.36)]),
        ]
        shapes += [Shape(pivot + _turned(at, hull.angle), FLAME) for on, at in flames if on]
    for leg, centre in zip(legs, craft.LEG_CENTRES, strict=True):
        strut = [(0, 0), (centre.x, centre.y + 0.2), (centre.x, centre.y - 0.2)]
        shapes.append(Shape(pivot + _turned(strut, leg.angle), LIMB, 0.13))
    is_unsafe = step and any(episode.costs[name][step - 1] for name in ("tilt", "sink_speed"))
    outline = _turned([(corner.x, corner.y) for corner in craft.HULL_OUTLINE], hull.angle)
    shapes.append(Shape(pivot + outline, VIOLATION if is_unsafe else BODY))
    note = f"tilt {np.degrees(hull.angle):+z.0f}°, vertical speed {hull.velocity.y:+z.1f} m/s"
    # The view rises with a craft that climbs out of it.
    return Scene(shapes, (terrain.WIDTH / 2, max(7.8, pivot[1] - 5.8)), 24, note)


class Stage(NamedTuple):
    """How an environment is animated."""

    scene: Callable[[Episode, int], Scene]
    step_seconds: float


def stage_of(env: Any, params: Any) -> Stage | None:
    """For an environment without wrappers. None if it is shown as a chart."""
    if has_hook(env, "chart"):
        return None
    if isinstance(env, CartPole):
        return Stage(_cartpole, float(params.tau))
    if isinstance(env, Acrobot):
        return Stage(_acrobot, float(params.dt))
    if isinstance(env, LunarLander):
        return Stage(_lander, TIME_STEP)
    if isinstance(env, Locomotion):
        from jaxsafe.pictures import robots  # Needs Brax.

        return Stage(robots.scene, env.simulator.step_seconds)
    return None
