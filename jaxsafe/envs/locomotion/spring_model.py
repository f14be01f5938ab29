"""The constants that `springs` needs, read from one of Brax's systems."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy.spatial.transform import Rotation

from jaxsafe.envs.locomotion.springs import Ball, Hinge, Link, Model
from jaxsafe.envs.locomotion.vectors import Matrix, Vector

_FLOOR = 0


def spring_model(system: Any, substeps: int) -> Model:
    """For a torso with hinged limbs, whose spheres and capsules touch the floor alone."""
    system = jax.tree.map(np.asarray, system)
    return Model(
        links=tuple(_link(system, number) for number in range(len(system.link_types))),
        planar=system.link_types[0] != "f",
        home=Vector.constant(system.link.transform.pos[0]),
        substeps=substeps,
        substep_seconds=float(system.opt.timestep),
        velocity_growth=float(system.vel_damping),
        spin_growth=float(system.ang_damping),
        push_out=float(system.baumgarte_erp),
    )


def _rotation(quaternion: np.ndarray) -> np.ndarray:
    return Rotation.from_quat(np.roll(quaternion, -1)).as_matrix()


def _link(system: Any, number: int) -> Link:
    # For stability, Brax raises masses and inertias to a power, which for some robots is 0.
    inertia = system.link.inertia
    moments = np.diag(inertia.i[number]).astype(float) ** (1 - float(system.spring_inertia_scale))
    axes = _rotation(inertia.transform.rot[number])
    inverse = np.round(axes @ np.diag(1 / moments) @ axes.T, 14)
    return Link(
        centre=Vector.constant(inertia.transform.pos[number]),
        mass=float(inertia.mass[number]) ** (1 - float(system.spring_mass_scale)),
        inverse_inertia=Matrix(tuple(map(Vector.constant, inverse))),
        spin_damping=float(system.link.constraint_ang_damping[number]),
        balls=tuple(_balls(system, number)),
        hinge=_hinge(system, number) if number else None,
    )


def _hinge(system: Any, number: int) -> Hinge:
    link, dof = system.link, system.qd_size() - len(system.link_types) + number
    axis = system.dof.motion.ang[dof]
    # The direction that Brax measures the angle from, which matters once the axes are askew.
    seed = np.eye(3)[1 if abs(axis[1]) < 0.5 else 2]
    across = seed - axis * (axis @ seed)
    across /= np.linalg.norm(across)
    motor = system.actuator.qd_id.tolist().index(dof)
    return Hinge(
        parent=int(system.link_parents[number]),
        on_parent=Vector.constant(link.transform.pos[number] + link.joint.pos[number]),
        on_child=Vector.constant(link.joint.pos[number]),
        frame=tuple(map(Vector.constant, (axis, across, np.cross(axis, across)))),
        limits=(float(system.dof.limit[0][dof]), float(system.dof.limit[1][dof])),
        motor=motor,
        gear=float(system.actuator.gear[motor]),
        stiffness=float(link.constraint_stiffness[number]),
        limit_stiffness=float(link.constraint_limit_stiffness[number]),
        damping=float(link.constraint_vel_damping[number]),
    )


def _balls(system: Any, number: int) -> Iterator[Ball]:
    kinds, partners = system.mj_model.geom_contype, system.mj_model.geom_conaffinity
    can_touch = (kinds & partners[_FLOOR]) | (partners & kinds[_FLOOR]) > 0
    for geom in np.flatnonzero(can_touch & (system.mj_model.geom_bodyid == number + 1)):
        radius, half_length = system.geom_size[geom, :2].tolist()
        friction = float(system.geom_friction[[_FLOOR, geom], 0].max())
        reach = half_length * _rotation(system.geom_quat[geom])[:, 2]
        for end in (reach, -reach)[: 1 + (half_length > 0)]:
            yield Ball(Vector.constant(system.geom_pos[geom] + end), radius, friction)
