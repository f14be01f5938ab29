"""What `render` returns. Each kind shows itself in a notebook, and saves itself."""

import base64
import io
import math
import os
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import IO, ClassVar

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from jaxsafe.core.config import expanded
from jaxsafe.core.errors import InputError
from jaxsafe.envs.episode import Episode
from jaxsafe.pictures import canvas
from jaxsafe.pictures.charts import draw_chart
from jaxsafe.pictures.scenes import Stage
from jaxsafe.storage.files import folder_for, replacing

__all__ = ["Animation", "Chart", "Picture", "Viewer"]

#: A longer episode is played faster.
MOST_FRAMES = 500
# Browsers slow down a GIF whose frames are shorter, and its clock counts in hundredths.
_SHORTEST_FRAME, _LAST_FRAME = 0.04, 1.0
_STILLS, _GUTTER = (2, 3), 2


class Picture:
    """A picture of `episode`."""

    #: The kinds of file that it can be saved as. The first suits it best.
    suffixes: ClassVar[tuple[str, ...]]

    def __init__(self, title: str, episode: Episode) -> None:
        self.title, self.episode = title, episode

    @classmethod
    def check_path(cls, path: Path) -> None:
        if path.suffix.lower() not in cls.suffixes:
            raise InputError(f"{path}: this picture is saved as {', '.join(cls.suffixes)}.")

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write or replace a file, of the kind that its suffix names."""
        path = expanded(path)
        self.check_path(path)
        with folder_for(path), replacing(path) as draft, draft.open("wb") as file:
            self._write(file, path.suffix.lower()[1:])
        return path

    def _write(self, file: IO[bytes], kind: str) -> None:
        raise NotImplementedError

    def _bytes(self, kind: str) -> bytes:
        self._write(file := io.BytesIO(), kind)
        return file.getvalue()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {repr(self.episode).removeprefix('<Episode of ')}"


class Chart(Picture):
    """Panels against time. `figure` is Matplotlib's, and yours to change."""

    suffixes = (".png", ".pdf", ".svg")

    def __init__(self, title: str, columns: Mapping[str, Episode], note: str = "") -> None:
        first, *others = columns.values()
        super().__init__(title, first)
        #: The optimal plan's episode, if it stands beside the policy's.
        self.optimal = others[0] if others else None
        #: What there is to know of the optimal plan, or why it is missing.
        self.note = note
        self.figure: Figure = draw_chart("\n".join(filter(None, [title, note])), columns)

    def _write(self, file: IO[bytes], kind: str) -> None:
        self.figure.savefig(file, format=kind, dpi=100)

    def _repr_png_(self) -> bytes:
        return self._bytes("png")


class Animation(Picture):
    """A GIF, or as a PNG six stills."""

    suffixes: ClassVar[tuple[str, ...]] = (".gif", ".png")

    def __init__(self, title: str, episode: Episode, stage: Stage) -> None:
        super().__init__(title, episode)
        self._stage = stage
        in_real_time = round(_SHORTEST_FRAME / stage.step_seconds)
        self._stride = max(1, in_real_time, math.ceil(episode.length / MOST_FRAMES))

    def frame(self, step: int) -> np.ndarray:
        """The RGB image after `step`, which runs from 0 to the episode's length."""
        if not 0 <= step <= self.episode.length:
            raise InputError(f"This episode has steps 0 to {self.episode.length}, not {step}.")
        return np.array(self._paint(step))

    def _paint(self, step: int) -> Image.Image:
        episode = self.episode
        return canvas.paint(
            self.title, episode, step, self._stage.scene(episode, step), episode.length
        )

    def _film(self, between: int) -> Iterator[Image.Image]:
        """The start, the end, and one step from each of so many spans: one with a cost, if any."""
        last = self.episode.length
        yield self._paint(0)
        for span in np.array_split(np.arange(1, last), max(between, 1)):
            if len(span):
                costly = span[self.episode.cost[span - 1] > 0]
                steps = costly if len(costly) else span
                yield self._paint(int(steps[len(steps) // 2]))
        yield self._paint(last)

    def _stills(self) -> Image.Image:
        rows, columns = _STILLS
        width, height = canvas.WIDTH + _GUTTER, canvas.HEIGHT + _GUTTER
        sheet = Image.new(
            "RGB", (columns * width - _GUTTER, rows * height - _GUTTER), canvas.GROUND
        )
        for place, frame in enumerate(self._film(rows * columns - 2)):
            corner = place % columns * width, place // columns * height
            sheet.paste(frame, corner)
        return sheet

    def _write(self, file: IO[bytes], kind: str) -> None:
        if kind == "png":
            self._stills().save(file, kind)
            return
        film = self._film(math.ceil((self.episode.length - 1) / self._stride))
        # With one palette, a frame holds only the pixels that changed.
        frames = [f.quantize(palette=canvas.palette(), dither=Image.Dither.NONE) for f in film]
        seconds = [max(_SHORTEST_FRAME, self._stage.step_seconds)] * (len(frames) - 1)
        durations = [round(1000 * time) for time in (*seconds, _LAST_FRAME)]
        frames[0].save(
            file,
            kind,
            save_all=True,
            append_images=frames[1:],
            duration=durations,
            loop=0,
            optimize=True,
        )

    def _repr_html_(self) -> str:
        source = f"data:image/gif;base64,{base64.b64encode(self._bytes('gif')).decode()}"
        return f'<img alt="{escape(self.title)}" src="{source}">'


class Viewer(Animation):
    """A page with Brax's viewer. It can be saved as an animation too."""

    suffixes = (".html", *Animation.suffixes)

    @property
    def html(self) -> str:
        from jaxsafe.pictures import robots  # Needs Brax.

        return robots.page(self.title, self.episode, self._stills())

    def _write(self, file: IO[bytes], kind: str) -> None:
        if kind == "html":
            file.write(self.html.encode())
        else:
            super()._write(file, kind)

    def _repr_html_(self) -> str:
        # A frame of its own, as the page's names and import map would clash with a second one's.
        style = "width: 100%; height: 560px; border: 0"
        return f'<iframe style="{style}" srcdoc="{escape(self.html)}"></iframe>'
