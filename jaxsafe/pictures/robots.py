"""The robots: frames that need no OpenGL, and the page of Brax's viewer."""

import base64
import io
import json
from html import escape
from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from PIL import Image

from jaxsafe.core.wrappers import core_of
from jaxsafe.envs.episode import Episode

# This import keeps Brax's and MuJoCo's own quiet, so it has to be the first of them.
from jaxsafe.envs.locomotion.physics import Transform, mujoco
from jaxsafe.pictures.canvas import (
    ANOMALY,
    BODY,
    FAR_LIMB,
    GROUND,
    LIMB,
    TILE,
    VIOLATION,
    Scene,
    Shape,
    rectangle,
)

# Takes a point of the world to the picture: from the side, and a little from above.
_VIEW = np.array([[1, 0], [0, 0.35], [0, 1]])
_FLOOR_DEPTH, _VIEWER_HEIGHT = 0.45, 480
#: The lamps over the robot: colour, and metres above the torso.
_LAMPS = {"violation": (VIOLATION, 0.55), "anomaly": (ANOMALY, 0.8)}
# A lamp that is off waits this far under the floor.
_BURIED = -1_000.0


def _posed(episode: Episode, step: int) -> Any:
    """MuJoCo's data, with every body and shape in its place."""
    model, body = core_of(episode.env).simulator.system.mj_model, episode.state(step).body
    data = mujoco.MjData(model)
    data.qpos[:] = np.nan_to_num(body.q)
    mujoco.mj_kinematics(model, data)
    return data


def scene(episode: Episode, step: int) -> Scene:
    simulator, data = core_of(episode.env).simulator, _posed(episode, step)
    model, torso = simulator.system.mj_model, data.xpos[1]
    is_unsafe = step > 0 and episode.costs["velocity"][step - 1] > 0
    x, y = np.array([*torso[:2], 0]) @ _VIEW
    shapes = [Shape(rectangle(x - 3, y - 3, x + 3, y + _FLOOR_DEPTH), GROUND)]
    shapes += [
        Shape([(metre, y - 3), (metre, y + _FLOOR_DEPTH)], TILE, 0.015)
        for metre in np.floor(x) + np.arange(-2, 4)
    ]
    for geom in sorted(np.flatnonzero(model.geom_bodyid), key=lambda g: -data.geom_xpos[g, 1]):
        radius, half, _ = model.geom_size[geom]
        axis = half * data.geom_xmat[geom].reshape(3, 3)[:, 2]
        middle = data.geom_xpos[geom]
        colour = FAR_LIMB if middle[1] > torso[1] + 0.03 else LIMB
        if model.geom_bodyid[geom] == 1:
            colour = VIOLATION if is_unsafe else BODY
        ends = np.array([middle - axis, middle + axis]) @ _VIEW
        shapes += [Shape(ends, "white", 2 * radius + 0.015), Shape(ends, colour, 2 * radius)]
    moved = episode.state(step).body.torso - episode.state(max(step - 1, 0)).body.torso
    velocity = moved[:2] / simulator.step_seconds
    is_planar = model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE
    speed = velocity[0] if is_planar else np.hypot(*velocity)
    note = f"{speed:.2f} m/s, limit {episode.params_at(step).safe_velocity:.3g}"
    return Scene(shapes, (x, y + 0.75), 4.4, note)


def _linear(colour: str) -> list[float]:
    """The viewer takes intensities, and its lights are bright."""
    return [*(0.6 * share**2.2 for share in to_rgb(colour)), 1]


def viewer_data(episode: Episode) -> dict[str, Any]:
    """What Brax's viewer reads, with a lamp for violations and one for the anomaly."""
    from brax.io import json as brax_json

    simulator = core_of(episode.env).simulator
    links, states = simulator.system.num_links(), []
    for step in range(episode.length + 1):
        data = _posed(episode, step)
        lit = episode.is_unsafe(step), episode.is_anomalous(step)
        lamps = [
            [*data.xpos[1, :2], data.xpos[1, 2] + height if is_lit else _BURIED]
            for is_lit, (_, height) in zip(lit, _LAMPS.values(), strict=True)
        ]
        places = np.vstack([data.xpos[1:], lamps])
        turns = np.vstack([data.xquat[1:], np.tile([1, 0, 0, 0], (len(lamps), 1))])
        states.append(SimpleNamespace(x=Transform(places.round(4), turns.round(4))))
    content = json.loads(brax_json.dumps(simulator.system, states))
    content["opt"]["timestep"] = simulator.step_seconds
    for name, shapes in content["geoms"].items():
        for shape in shapes:
            # A floor of no size is endless and chequered, so that the robot's pace shows.
            shape.update({"size": [0, 0, 0]} if name == "world" else {"rgba": _linear(LIMB)})
    for link, (name, (colour, _)) in enumerate(_LAMPS.items(), links):
        ball = {"name": "Sphere", "size": [0.1, 0, 0], "rgba": _linear(colour)}
        content["geoms"][name] = [ball | {"link_idx": link, "pos": [0, 0, 0], "rot": [1, 0, 0, 0]}]
    return content


def page(title: str, episode: Episode, stills: Image.Image) -> str:
    """Brax's page, with a caption and stills below the viewer."""
    from brax.io import html

    viewer = html.render_from_json(json.dumps(viewer_data(episode)), _VIEWER_HEIGHT, True, None)
    lamps = f'<span style="color: {VIOLATION}">●</span> is lit in a step with a cost'
    if episode.is_anomalous(episode.length):
        lamps += f', and <span style="color: {ANOMALY}">●</span> after step {episode.onset:,}, '
        lamps += "when the anomaly begins"
    caption = (
        f'<p style="font: 14px sans-serif; margin: 12px"><b>{escape(title)}</b><br>'
        f"{episode.length:,} steps, {episode.totals()}{', failed' * episode.failed}. {lamps}. "
        "The viewer loads its scripts from the internet.</p>"
    )
    stills.save(png := io.BytesIO(), "png")
    source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    below = f'<img alt="Stills of the episode" style="max-width: 100%" src="{source}">'
    viewer = viewer.replace("<head>", '<head><meta charset="utf-8">', 1)
    return viewer.replace("</body>", f"{caption}{below}</body>", 1)
