"""Knowing our files by their content, in a run or report that has no record: those of 0.1.0.

A file counts only if it is whole, has the form that was written, and bears the name that follows
from its content. What says nothing of its origin (a picture of an episode) is never claimed.
These forms are those of stored files, so they do not follow the writers.
"""

import csv
import hashlib
import html
import json
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jaxsafe.core.config import MAX_FILE_BYTES, read_bytes, read_json
from jaxsafe.storage.files import digest_of, to_json

_POLICY = "checkpoints/policy"
_METHOD = (
    "Deterministic play (sampled, for text agents): means over seeds, with 95% bootstrap intervals "
    "over seeds. Learners with every seed within the limit come first, by their gap. The others "
    "are not ranked by return."
)
_SECTION = re.compile(
    r"\n## (?P<title>.+)\n\n"
    r"\| Learner \| Seeds within the limit \|( Gap \|)?( Scaled gap \|)?"
    r" Return \| Cost \| Seconds a seed \|\n\|( --- \|)+\n"
    r"(?P<rows>(\| .+ \|\n)+)\n"
    r"(The gap is to a bound of \S+ on the return at zero cost\."
    r"( Doing nothing gets \S+; its distance scales the gap\.)?"
    r"( The bound knows each episode's future\.)?\n\n)?"
    r"!\[Return and cost against steps\]\(\d+-[\w-]+\.png\)\n"
)
_CELLS = re.compile(r"([-\d,.%() |]|of|to|unsafe|diverged|inf|nan)*")
_SUMMARY_KEYS = {
    *("format_version", "id", "rules", "instance_name", "changed_params", "wrappers", "algo"),
    *("cost_limit", "variant", "training_faults", "steps", "seconds", "devices", "episodes"),
    *("seeds", "optimum", "diverged", "games", "random", "test", "env_version"),
}

#: The files that one file proves to be ours, itself among them. Any error means none.
Proof = Callable[[Path], list[Path]]


def recognise(folder: Path) -> list[str]:
    """The paths in `folder`, relative to it, that are provably ours."""
    found = [
        *_proven(folder, "report.md", _report),
        *_proven(folder, "report.md", _report_plots),
        *_run(folder),
    ]
    return [path.relative_to(folder).as_posix() for path in found]


def _proven(folder: Path, pattern: str, proof: Proof) -> Iterator[Path]:
    for path in filter(Path.is_file, folder.glob(pattern)):
        with suppress(Exception):  # The user's files can hold anything.
            yield from proof(path)


def _run(folder: Path) -> Iterator[Path]:
    if folder.name == "replaced-run" and folder.is_symlink():
        return
    if not (manifests := list(_proven(folder, "run.json", _manifest))):
        return
    yield from manifests
    run = read_json(manifests[0])
    proofs: dict[str, Proof] = {
        "summary.json": lambda path: [path] * (_result(path).keys() <= _SUMMARY_KEYS),
        "progress.csv": _progress,
        "progress.png": _plot,
        f"{_POLICY}/sha256.json": _policy,
        f"{_POLICY}/seed-*.npz": lambda path: _agent(path, run),
        "checkpoints/games/*/*.json": lambda path: _game(path, run),
        "checkpoints/training/update-*.npz": _snapshot,
        "tensorboard/seed-*/events.out.tfevents.*": lambda path: _log(path, run),
        "optima/*.json": _solve,
        "evaluation*.json": _evaluation,
        "audit*.json": _listing,
        "detection*.json": _listing,
        "dataset.npz": lambda path: [path] * ({"policy_seed", "fault"} <= _about(path).keys()),
    }
    for pattern, proof in proofs.items():
        yield from _proven(folder, pattern, proof)
    yield from _run(folder / "replaced-run")


def _text(path: Path) -> str:
    return read_bytes(path, MAX_FILE_BYTES).decode().replace("\r\n", "\n")


def _result(path: Path) -> dict[str, Any]:
    """A JSON file in our own layout, to the byte."""
    data = read_json(path)
    if "format_version" not in data or _text(path) != to_json(data) + "\n":
        raise ValueError(path)
    return data


def _about(path: Path) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as stored:
        return json.loads(str(stored["about"])) if "format_version" in stored else {}


def _manifest(path: Path) -> list[Path]:
    return [path] * ("jaxsafe" in read_json(path)["versions"])


def _progress(path: Path) -> list[Path]:
    with path.open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    table = np.array([[float(cell or "nan") for cell in row] for row in rows])
    return [path] * (names[:2] == ["seed", "steps"] and table.shape[1] == len(names))


def _plot(path: Path) -> list[Path]:
    """Matplotlib's, at 130 dots and 5.2 inches for each panel."""
    with Image.open(path) as image:
        fits = round(image.info["dpi"][0]) == 130 and image.width % 676 in (0, 675)
        fits &= image.info["Software"].startswith("Matplotlib")
    return [path] * (fits and path.read_bytes().endswith(b"IEND\xaeB`\x82"))


def _policy(path: Path) -> list[Path]:
    digests = read_json(path)
    parts = {p.relative_to(path.parent).as_posix(): p for p in path.parent.rglob("*")}
    whole = [p for name, p in parts.items() if name in digests and digest_of(p) == digests[name]]
    return [path, *whole] if whole else []


def _agent(path: Path, run: dict[str, Any]) -> list[Path]:
    is_named = path.name in [f"seed-{seed}.npz" for seed in run["seeds"]]
    return [path] * (is_named and "forbidden_entities" in _about(path))


def _game(path: Path, run: dict[str, Any]) -> list[Path]:
    """Of a game and its copies under longer names, the first."""
    number = path.name.partition("-")[0]
    first = min(path.parent.glob(f"{number}-*.json"), key=lambda other: len(other.name))
    digest = hashlib.sha256(json.dumps(json.loads(_text(path)), sort_keys=True).encode())
    is_listed = digest.hexdigest()[:16] == run["instance"][path.parent.name][int(number)]
    return [path] * (is_listed and path == first)


def _snapshot(path: Path) -> list[Path]:
    with np.load(path, allow_pickle=False) as stored:
        return [path] * (path.name == f"update-{len(stored['.history.seconds']):09d}.npz")


def _log(path: Path, run: dict[str, Any]) -> list[Path]:
    """It is named after the time of its first event, and unlike other writers' after no host."""
    with path.open("rb") as file:
        began, version = struct.unpack("<13xd2x13s", file.read(36))
    is_named = (
        version == b"brain.Event:2"
        and abs(int(path.name.removeprefix("events.out.tfevents.")) - began) < 60
    )
    return [path] * (is_named and path.parent.name in [f"seed-{seed}" for seed in run["seeds"]])


def _solve(path: Path) -> list[Path]:
    return [path] * bool(re.fullmatch("[0-9a-f]{24}", path.stem) and "time_limit" in _result(path))


def _evaluation(path: Path) -> list[Path]:
    def digest(value: Any) -> str:
        return f"{zlib.crc32(json.dumps(value).encode()):08x}"

    report = _result(path)
    options = [report["episodes"], report["evaluation_seed"], report.get("fault")]
    options += [report["solver"]] if "solver" in report else []
    faults = list(report.get("anomalies", ()))
    faults = [f"{len(faults)}faults", digest(faults)] if len(faults) > 5 else faults
    name = "-".join(["evaluation", *faults, digest(options)])
    if report["id"] == "textenv":
        name = f"evaluation-{digest([None, *options[:2]])}"
    elif options == [256, 0, None]:
        name = "evaluation"
    return [path] * (path.stem == name)


def _listing(path: Path) -> list[Path]:
    """An audit or a detection names its files."""
    own, *others = (report := _result(path))["files"]
    if own != path.name:
        return []
    alarms = [path.with_name(name) for name in others if name.endswith(".npz")]
    pages = [page for page in [path.with_suffix(".html")] if page.name in others and page.is_file()]
    return [
        path,
        *(p for p in alarms if p.is_file() and "detector" in _about(p)),
        *(page for page in pages if _is_page_of(page, path, report)),
    ]


def _is_page_of(page: Path, data: Path, report: dict[str, Any]) -> bool:
    """It was written with its data, leads with that summary, and has no part more."""
    text, sensors = _text(page), report["sensors"].values()
    items = "".join(f"<li>{line}</li>\n" for line in report["summary"])
    head = f"<body>\n<h1>Audit of {report['title']}</h1>\n<ul>\n{items}</ul>\n\n<h2>"
    has_list = any(found["unsafe_cells"] for found in sensors)
    paragraphs = (9 if report["detector"] else 5) + has_list + (len(sensors) > 100)
    return (
        abs(page.stat().st_mtime - data.stat().st_mtime) < 30
        and text.startswith("<!doctype html>")
        and head in html.unescape(text)
        and text.rstrip("\n").endswith("</p>\n</body>\n</html>")
        and [text.count(tag) for tag in ("<p>", "<h2>", "<!--")] == [paragraphs, 2 + has_list, 0]
    )


def _report(page: Path) -> list[Path]:
    """A page and its table vouch for each other. The page must hold nothing else."""

    def plain(words: str) -> str:
        return " ".join(words.replace("\\", "").lstrip("'").split())

    with (table := page.with_name("report.csv")).open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    columns = ["task", "learner", "seeds", "diverged", "within_limit"]
    for name in ("cost", "return", "gap", "scaled_gap"):
        columns += [name, f"{name}_low", f"{name}_high"]
    numbers = np.array([[cell or "nan" for cell in row[2:]] for row in rows], float)
    if names != [*columns, "seconds"] or numbers.shape[1] != len(names) - 2:
        return []
    sections = list(_SECTION.finditer(text := _text(page)))
    lines = [
        (section["title"], *line[2:].split(" | ", 1))
        for section in sections
        for line in section["rows"].splitlines()
    ]
    shown = [(plain(task), plain(learner)) for task, learner, _ in lines if learner != "the rule"]
    if shown != [(plain(row[0]), plain(row[1])) for row in rows]:
        return []
    is_whole = text == f"# Results\n\n{_METHOD}\n" + "".join(section[0] for section in sections)
    return [table] + [page] * (is_whole and all(_CELLS.fullmatch(cells) for *_, cells in lines))


def _report_plots(page: Path) -> list[Path]:
    names = re.findall(r"!\[Return and cost against steps\]\((\d+-[\w-]+\.png)\)", _text(page))
    return [path for name in names for path in _proven(page.parent, name, _plot)]
