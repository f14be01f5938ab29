"""The physics of the robots. No other module of theirs imports Brax or MuJoCo.

Brax's states are large, and mostly derived from a few arrays and from the model. Only those few
are carried here, which makes resets cheap and lets `params` change between any two steps.
"""

import contextlib
import functools
import io
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsafe.core.structs import as_float, float_dtype
from jaxsafe.envs.locomotion import springs
from jaxsafe.envs.locomotion.spring_model import spring_model
from jaxsafe.envs.locomotion.types import Body, LocomotionParams

# Importing MJX prints a line for each optional package that it lacks.
with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
    import mujoco
    from brax import com, envs, kinematics
    from brax.base import Motion, System, Transform
    from brax.generalized import pipeline as generalized
    from brax.positional import pipeline as positional
    from mujoco import mjx

T = TypeVar("T")


@contextlib.contextmanager
def _tracing_physics() -> Iterator[None]:
    """Full precision on accelerators, and silence about Brax's use of MJX's older names."""
    with (
        jax.default_matmul_precision("highest"),
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        yield


class Simulator:
    """One robot on one backend. `place` and `advance` are jitted so that Brax is traced once."""

    def __init__(self, task: envs.PipelineEnv) -> None:
        model = task.sys.mj_model
        names = [model.joint(i).name.removesuffix("_joint") for i in range(model.njnt)]
        #: The width of each joint's range, in the order of `Body.q`. The torso's have no range.
        self.joint_spans = {
            names[i]: float(np.ptp(model.jnt_range[i])) for i in np.flatnonzero(model.jnt_limited)
        }
        self.motor_joints = tuple(names[i] for i in model.actuator_trnid[:, 0])
        self.start_pose: Float[Array, " coordinates"] = task.sys.init_q
        self.num_velocities: int = task.sys.qd_size()
        self.step_seconds = float(task.dt)
        self._substeps = round(self.step_seconds / float(task.sys.opt.timestep))
        unlimited = as_float(np.tile([-np.inf, np.inf], (model.nu, 1)))
        self.system = task.sys.tree_replace(
            {"actuator.ctrl_range": unlimited, "actuator_ctrlrange": unlimited}
        )

    @functools.partial(jax.jit, static_argnums=0)
    def place(self, q: Float[Array, " coordinates"], qd: Float[Array, " velocities"]) -> Body:
        """The robot at the given coordinates and velocities."""
        with _tracing_physics():
            return self._place(q, qd)

    @functools.partial(jax.jit, static_argnums=0)
    def advance(
        self, body: Body, efforts: Float[Array, " motors"], params: LocomotionParams
    ) -> Body:
        """The robot one step later."""
        mass_scale, gravity = as_float(params.mass_scale), as_float([0, 0, -params.gravity])
        system = self.system.tree_replace({"gravity": gravity, "opt.gravity": gravity})
        system = _scaled(system, as_float(params.friction_scale), "geom_friction")
        with _tracing_physics():
            return self._advance(system, body, efforts * params.motor_strength, mass_scale)

    def _place(self, q: Array, qd: Array) -> Body:
        raise NotImplementedError

    def _advance(self, system: System, body: Body, control: Array, mass_scale: Array) -> Body:
        raise NotImplementedError

    def _repeat(self, substep: Callable[[T], T], value: T) -> T:
        return jax.lax.scan(lambda value, _: (substep(value), None), value, length=self._substeps)[
            0
        ]


def _scaled(system: System, factor: Array, *paths: str) -> System:
    def value(path: str) -> Array:
        return functools.reduce(getattr, path.split("."), system)

    return system.tree_replace({path: factor * value(path) for path in paths})


class _Frames(NamedTuple):
    """Each link in world, centre-of-mass and joint frames, under Brax's names."""

    x: Transform
    xd: Motion
    x_i: Transform
    xd_i: Motion
    j: Transform
    jd: Motion
    a_p: Transform
    a_c: Transform


def _arrays(pose: Transform, motion: Motion) -> tuple[Array, ...]:
    return pose.pos, pose.rot, motion.ang, motion.vel


class _FreeLinks(Simulator):
    """It carries each link's pose and motion."""

    def _place(self, q: Array, qd: Array) -> Body:
        x, xd = kinematics.forward(self.system, q, qd)
        return Body(q, qd, x.pos[0], _arrays(*com.from_world(self.system, x, xd)))


class _Spring(_FreeLinks):
    """Free links held together by springs. Brax gives the model, and `springs` moves it."""

    def __init__(self, task: envs.PipelineEnv) -> None:
        super().__init__(task)
        self._model = spring_model(self.system, self._substeps)

    @functools.partial(jax.jit, static_argnums=0)
    def advance(
        self, body: Body, efforts: Float[Array, " motors"], params: LocomotionParams
    ) -> Body:
        return springs.advance(self._model, body, efforts * params.motor_strength, params)


class _Positional(_FreeLinks):
    """Free links held together by position corrections.

    Brax works out the joint coordinates after every substep, for motors with position feedback.
    These robots have none, so once in a step is enough.
    """

    def _advance(self, system: System, body: Body, control: Array, mass_scale: Array) -> Body:
        # For stability, Brax raises masses and inertias to a power, which for some robots is 0.
        # The scale has to come after that power to act.
        inertia = system.link.inertia
        system = system.tree_replace(
            {
                "link.inertia.mass": mass_scale * inertia.mass ** (1 - system.spring_mass_scale),
                "link.inertia.i": mass_scale * inertia.i ** (1 - system.spring_inertia_scale),
                "spring_mass_scale": 0,
                "spring_inertia_scale": 0,
            }
        )

        x_i, xd_i = Transform(*body.internal[:2]), Motion(*body.internal[2:])
        x, xd = com.to_world(system, x_i, xd_i)
        frames = _Frames(x, xd, x_i, xd_i, *kinematics.world_to_joint(system, x, xd))
        fixed = {"q": body.q, "qd": body.qd, "contact": None, "mass": system.link.inertia.mass}

        def substep(frames: _Frames) -> _Frames:
            state = positional.step(system, positional.State(**frames._asdict(), **fixed), control)
            return _Frames(*(getattr(state, field) for field in _Frames._fields))

        frames = self._repeat(substep, frames)
        q, qd = kinematics.inverse(system, frames.j, frames.jd)
        return Body(q, qd, frames.x.pos[0], _arrays(frames.x_i, frames.xd_i))


class _Generalized(Simulator):
    """Joint coordinates. It carries the inverse mass matrix at scale 1, which Brax refines."""

    def _place(self, q: Array, qd: Array) -> Body:
        state = generalized.init(self.system, q, qd)
        return Body(q, qd, state.x.pos[0], (state.mass_mx_inv,))

    def _advance(self, system: System, body: Body, control: Array, mass_scale: Array) -> Body:
        system = _scaled(system, mass_scale, "link.inertia.mass", "link.inertia.i", "dof.armature")
        system = _scaled(system, 1 / mass_scale, "link.invweight", "dof.invweight")
        state = generalized.init(system, body.q, body.qd)
        state = state.replace(mass_mx_inv=body.internal[0] / mass_scale)
        state = self._repeat(lambda state: generalized.step(system, state, control), state)
        return Body(state.q, state.qd, state.x.pos[0], (state.mass_mx_inv * mass_scale,))


class _Mjx(Simulator):
    """MuJoCo's own algorithms. It carries the accelerations that its solver starts from."""

    _TORSO = 1  # Body 0 is the world.

    def _place(self, q: Array, qd: Array) -> Body:
        data = mjx.kinematics(self.system, mjx.make_data(self.system).replace(qpos=q))
        return Body(data.qpos, qd, data.xpos[self._TORSO], (jnp.zeros_like(qd),))

    def _advance(self, system: System, body: Body, control: Array, mass_scale: Array) -> Body:
        masses = ("body_mass", "body_subtreemass", "body_inertia", "dof_armature")
        system = _scaled(system, mass_scale, *masses, "stat.meaninertia")
        system = _scaled(system, 1 / mass_scale, "body_invweight0", "dof_invweight0")

        def substep(body: Body) -> Body:
            data = mjx.make_data(system).replace(
                qpos=body.q, qvel=body.qd, qacc_warmstart=body.internal[0], ctrl=control
            )
            data = mjx.step(system, data)
            return Body(data.qpos, data.qvel, data.xpos[self._TORSO], (data.qacc_warmstart,))

        return self._repeat(substep, body)


_BACKENDS = {"spring": _Spring, "positional": _Positional, "generalized": _Generalized, "mjx": _Mjx}


@contextlib.contextmanager
def _no_warnings() -> Iterator[None]:
    """Without a handler, MuJoCo prints its warnings and logs them in the working directory."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        mujoco.set_mju_user_warning(handler)


@functools.cache
def _load(model: str, backend: str, dtype: np.dtype) -> Simulator:
    # The first call may come from inside a trace, whose values must not be cached.
    with _no_warnings(), jax.ensure_compile_time_eval():
        return _BACKENDS[backend](envs.get_environment(model, backend=backend))


def simulator(model: str, backend: str) -> Simulator:
    """Brax's robot of that name, in the working float type."""
    return _load(model, backend, float_dtype())
