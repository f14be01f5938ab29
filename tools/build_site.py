"""Build the manual into site/, and fail on any warning.

The pages are first copied to build/docs, with their tables from the code and the files that they
link to. A workflow that publishes the site sets REPO_URL and SITE_URL.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from manual import DOCS, ROOT, api, commands, environments, notebooks
from manual.results import baselines, headline

#: A line `<!-- table: NAME ARGUMENT... -->` in a page becomes what the function returns.
TABLES: dict[str, Callable[..., str]] = {
    "facts": environments.facts,
    "observations": environments.observations,
    "actions": environments.actions,
    "constraints": environments.constraints,
    "config": environments.config_keys,
    "baselines": baselines,
    "headline": headline,
    "api": api.members,
    "flags": commands.flags,
}
#: These lie beside docs/ in the repository, and at the top of the site.
PAGES, DOWNLOADS = ("CHANGELOG.md", "CONTRIBUTING.md"), ("examples", "configs")


def stage(folder: Path, repository: str, site: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(DOCS, folder)
    for page in folder.rglob("*.md"):
        depth = len(page.relative_to(folder).parts) - 1
        page.write_text(filled(page.read_text(encoding="utf-8"), depth, repository), "utf-8")
    for name in PAGES:
        text = (ROOT / name).read_text(encoding="utf-8")
        (folder / name).write_text(text.replace("](docs/", "]("), encoding="utf-8")
    for name in DOWNLOADS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    source = repository and f"git+{repository}@{os.environ.get('GITHUB_SHA', 'HEAD')}"
    (folder / "notebooks").mkdir()
    for name, tutorial in notebooks.TUTORIALS.items():
        content = notebooks.notebook(tutorial, source, site)
        (folder / "notebooks" / name).write_text(content, encoding="utf-8")


def filled(page: str, depth: int, repository: str) -> str:
    """A page that lies `depth` folders down, as the site shows it."""

    def generated(found: re.Match[str]) -> str:
        name, *arguments = found[1].split()
        return TABLES[name](*arguments)

    page = re.sub(r"^<!-- table: (.+) -->$", generated, page, flags=re.MULTILINE)
    if repository.startswith("https://github.com/"):
        hosted = repository.replace("github.com", "colab.research.google.com/github")
        link = r"\[the notebook\]\([./]+/(notebooks/\w+\.ipynb)\)"
        page = re.sub(link, rf"\g<0> ([open in Colab]({hosted}/blob/gh-pages/\1))", page)
    up = "../" * depth
    return page.replace(f"]({up}../", f"]({up}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", action="store_true", help="show it at localhost:8000")
    task = ["serve"] if parser.parse_args().serve else ["build", "--clean", "--strict"]
    stage(ROOT / "build" / "docs", os.environ.get("REPO_URL", ""), os.environ.get("SITE_URL", ""))
    command = [sys.executable, "-m", "zensical", *task, "--config-file", "zensical.yml"]
    sys.exit(subprocess.run(command, cwd=ROOT, check=False).returncode)


if __name__ == "__main__":
    main()
