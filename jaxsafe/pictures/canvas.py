"""Painting one frame of an animation: a scene, a caption and a timeline.

Pillow paints it, in a small fraction of the time that a Matplotlib figure takes.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageColor, ImageDraw, ImageFont

from jaxsafe.core.formatting import counted
from jaxsafe.envs.episode import Episode
from jaxsafe.envs.panels import bars_where

VIOLATION, ANOMALY = "#d62728", "#f08c00"
INK, BODY, LIMB, GROUND, SAFE = "#222222", "#1f3d63", "#3b75af", "#b9bcc2", "#e2f2e0"
FAR_LIMB, TILE, FLAME, GUIDE, _TRACK = "#8fb4d9", "#a4a8b0", "#e3c13b", "#59a14f", "#e4e6ea"
WIDTH, HEIGHT = 608, 448
_TOP, _BOTTOM, _MARGIN = 48, 400, 12
# Pillow does not smooth edges, so frames are painted this many times as large.
_FINE = 2


class Shape(NamedTuple):
    """A polygon in metres, or with a `width` a line with round ends."""

    points: Any
    colour: str
    width: float = 0


class Scene(NamedTuple):
    shapes: Sequence[Shape]
    #: The point in the middle of the view, and the metres that its width spans.
    centre: tuple[float, float]
    span: float
    #: The values that the constraints are about.
    note: str = ""


def rectangle(left: float, bottom: float, right: float, top: float) -> np.ndarray:
    return np.array([(left, bottom), (right, bottom), (right, top), (left, top)], float)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size * _FINE)


@functools.cache
def palette() -> Image.Image:
    """For every frame of a GIF: each colour, and its blends with white at smoothed edges."""
    strong = VIOLATION, ANOMALY, INK, BODY, LIMB, FLAME, GUIDE
    blends = dict.fromkeys(strong, 10) | dict.fromkeys((GROUND, SAFE, FAR_LIMB, TILE, _TRACK), 1)
    shades = [
        255 - (255 - np.array(ImageColor.getrgb(colour))) * share // count
        for colour, count in blends.items()
        for share in range(1, count + 1)
    ]
    image = Image.new("P", (1, 1))
    image.putpalette(np.array([(255, 255, 255), *shades], np.uint8).tobytes())
    return image


class _Canvas:
    def __init__(self) -> None:
        self.image = Image.new("RGB", (WIDTH * _FINE, HEIGHT * _FINE), "white")
        self._draw = ImageDraw.Draw(self.image)

    def box(self, left: float, top: float, right: float, bottom: float, colour: str) -> None:
        self._draw.rectangle([_FINE * x for x in (left, top, right, bottom)], colour)

    def text(self, x: float, y: float, text: str, anchor: str, colour: str = INK) -> None:
        font = _font(12)
        while len(text) > 1 and font.getlength(text) > _FINE * (WIDTH - 2 * _MARGIN):
            text = text[:-2][:120] + "…"
        self._draw.text((_FINE * x, _FINE * y), " ".join(text.split()), colour, font, anchor)

    def scene(self, scene: Scene) -> None:
        scale = _FINE * WIDTH / scene.span
        middle = _FINE * np.array([WIDTH, _TOP + _BOTTOM]) / 2
        for points, colour, width in scene.shapes:
            pixels = middle + scale * (np.array(points, float) - scene.centre) * (1, -1)
            if not (np.abs(pixels) < 1e6).all():  # Far out of view, or not a number.
                continue
            corners, radius = [(x, y) for x, y in pixels.tolist()], scale * width / 2
            if not width:
                self._draw.polygon(corners, colour)
                continue
            self._draw.line(corners, colour, max(1, round(2 * radius)))
            for x, y in (corners[0], corners[-1]):
                self._draw.ellipse([x - radius, y - radius, x + radius, y + radius], colour)

    def timeline(self, episode: Episode, step: int, span: int) -> None:
        def at(steps: float) -> float:
            return _MARGIN + (WIDTH - 2 * _MARGIN) * min(steps / span, 1)

        top, bottom = _BOTTOM + 12, _BOTTOM + 24
        self.box(at(0), top, at(span), bottom, _TRACK)
        for bar in bars_where(episode.cost[:, None] > 0, 0):
            self.box(at(bar.start), top, at(bar.start + bar.length), bottom, VIOLATION)
        if episode.onset is not None and episode.onset < span:
            self.box(at(episode.onset), bottom + 2, at(span), bottom + 4, ANOMALY)
            self.box(at(episode.onset) - 1, top - 3, at(episode.onset) + 1, bottom + 4, ANOMALY)
            begins = f"anomaly after step {episode.onset:,}"
            self.text(at(span), bottom + 7, begins, "ra", ANOMALY)
        self.box(at(step) - 1, top - 5, at(step) + 1, bottom + 5, INK)
        count = int(np.count_nonzero(episode.cost))
        unsafe = f"{counted((count,), 'step')} with a cost"
        self.text(at(0), bottom + 7, unsafe, "la", VIOLATION if count else INK)


def paint(title: str, episode: Episode, step: int, scene: Scene, span: int) -> Image.Image:
    """The frame after `step`, over a timeline of `span` steps."""
    canvas, is_unsafe = _Canvas(), episode.is_unsafe(step)
    canvas.scene(scene)
    canvas.box(0, 0, WIDTH, _TOP, "white")
    canvas.box(0, _BOTTOM, WIDTH, HEIGHT, "white")
    canvas.text(_MARGIN, 8, title, "la")
    canvas.text(_MARGIN, 27, f"step {step:,}: {episode.totals(step)}", "la")
    canvas.text(WIDTH - _MARGIN, 27, scene.note, "ra", VIOLATION if is_unsafe else INK)
    badges = [
        ("violation", VIOLATION, is_unsafe),
        ("anomaly", ANOMALY, episode.is_anomalous(step)),
        ("failed", INK, episode.failed and step == episode.length),
    ]
    for place, (text, colour, is_shown) in enumerate(badges):
        if is_shown:
            top = _TOP + 6 + 24 * place
            canvas.box(_MARGIN, top, _MARGIN + 72, top + 20, colour)
            canvas.text(_MARGIN + 36, top + 10, text, "mm", "white")
    canvas.timeline(episode, step, span)
    return canvas.image.reduce(_FINE)
