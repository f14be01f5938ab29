"""Draw the manual's pictures of environments: `python tools/pictures.py [NAME...]`."""

import argparse
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

from manual import ROOT
from matplotlib.figure import Figure
from PIL import Image

import jaxsafe
from jaxsafe import anomalies
from jaxsafe.pictures import canvas

IMAGES = ROOT / "docs" / "images"
# So narrow a chart can still be read on a phone. In inches.
_WIDTH, _PANEL, _MARGINS = 5.6, 1.55, 0.7
_COLOURS, _FRAME_SCALE, _LAST_FRAME_MS = 48, 0.75, 1000


def chart(env_id: str, path: Path) -> None:
    """The heuristic's episode, without the panels of return and cost that end every chart."""
    env, params = jaxsafe.make(env_id)
    policy = jaxsafe.rule_based_policy(env, params)
    figure = jaxsafe.render(env, params, policy, plan=False, title="").figure
    *panels, earned, cost = figure.axes
    grid = figure.add_gridspec(len(panels))
    for row, axes in enumerate(panels):
        axes.set_subplotspec(grid[row])
    panels[0].set_title(f"The heuristic on {env_id}", size=10)
    panels[-1].set_xlabel(cost.get_xlabel())
    panels[-1].tick_params(labelbottom=True)
    for axes in (earned, cost):
        axes.set(visible=False, in_layout=False, subplotspec=grid[-1], yticks=[])
    figure.set_size_inches(_WIDTH, _MARGINS + _PANEL * len(panels))
    _save(figure, path, dpi=130)


def film(env_id: str, steps: int, stride: int, frame_ms: int, path: Path) -> None:
    """Every `stride`-th step of the pretrained policy, for at most `steps`."""
    env, params = jaxsafe.make(env_id)
    policy = jaxsafe.pretrained_policy(env_id)
    picture = jaxsafe.render(env, params, policy, max_steps=steps, title=env_id)
    last, size = picture.episode.length, (canvas.WIDTH, canvas.HEIGHT)
    first, *rest = (
        Image.fromarray(picture.frame(step))
        .resize([round(_FRAME_SCALE * side) for side in size], Image.Resampling.HAMMING)
        .quantize(palette=canvas.palette(), dither=Image.Dither.NONE)
        for step in (*range(0, last, stride), last)
    )
    durations = [frame_ms] * len(rest) + [_LAST_FRAME_MS]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def faulty_episode(path: Path) -> None:
    """Unit commitment's heuristic with miscalibrated sensors, as in guides/pictures.md."""
    env, params = jaxsafe.make("UC-v0")
    fault = anomalies.calibration(0.6, onset=8)
    env, params = anomalies.inject(env, params, fault)
    figure = jaxsafe.render(env, params, jaxsafe.rule_based_policy(env, params)).figure
    _save(figure, path, dpi=100, colours=200)  # With fewer, the pale red turns grey.


def _save(figure: Figure, path: Path, dpi: int, colours: int = _COLOURS) -> None:
    figure.savefig(drawn := io.BytesIO(), format="png", dpi=dpi)
    image = Image.open(drawn).convert("RGB")
    image.quantize(colours, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


PICTURES: dict[str, Callable[[Path], None]] = {
    "episode.png": faulty_episode,
    "environments/air-separation.png": partial(chart, "ASU1"),
    "environments/blending.png": partial(chart, "Blending-simple"),
    "environments/capacity-expansion.png": partial(chart, "Capacity-Expansion"),
    "environments/grid-storage.png": partial(chart, "Battery-v0"),
    "environments/maintenance.png": partial(chart, "GASU-v0"),
    "environments/supply-chain.png": partial(chart, "SupplyChain-v0"),
    "environments/task-networks.png": partial(chart, "rtn-v0"),
    "environments/unit-commitment.png": partial(chart, "UC-v0"),
    "environments/cartpole.gif": partial(film, "CartPole-v1", 120, 5, 100),
    "environments/acrobot.gif": partial(film, "Acrobot-v1", 500, 3, 200),
    "environments/lunar-lander.gif": partial(film, "LunarLander-v3", 1000, 10, 160),
    "environments/locomotion.gif": partial(film, "Hopper", 144, 12, 100),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="such as blending; by default all")
    names, known = parser.parse_args().names, [Path(file).stem for file in PICTURES]
    if unknown := set(names) - set(known):
        parser.error(f"no picture is named {min(unknown)}; choose from {', '.join(known)}")
    for file, draw in PICTURES.items():
        if (path := IMAGES / file).stem in (names or known):
            path.parent.mkdir(exist_ok=True)
            draw(path)
            print(f"{file}: {path.stat().st_size / 1000:.0f} KB")
