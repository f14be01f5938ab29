"""MkDocs' hooks: tables from the code, and the repository's files that pages link to."""

import os
import re
from collections.abc import Callable
from typing import Any

from manual import ROOT, api, commands, environments, notebooks
from manual.results import baselines, headline
from mkdocs.structure.files import File, Files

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
PAGES, DOWNLOADS = ("CHANGELOG.md", "CONTRIBUTING.md"), ("examples/*.py", "configs/*")


def on_files(files: Files, config: Any) -> Files:
    for name in PAGES:
        text = (ROOT / name).read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    for path in (path for pattern in DOWNLOADS for path in sorted(ROOT.glob(pattern))):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    source = f"git+{config.repo_url}@{os.environ.get('GITHUB_SHA', 'HEAD')}"
    for name, tutorial in notebooks.TUTORIALS.items():
        content = notebooks.notebook(tutorial, source if config.repo_url else None, config.site_url)
        files.append(File.generated(config, f"notebooks/{name}", content=content))
    return files


def on_page_markdown(markdown: str, page: Any, config: Any, files: Files) -> str:
    def generated(found: re.Match[str]) -> str:
        name, *arguments = found[1].split()
        return TABLES[name](*arguments)

    markdown = re.sub(r"^<!-- table: (.+) -->$", generated, markdown, flags=re.MULTILINE)
    if (repository := config.repo_url or "").startswith("https://github.com/"):
        hosted = repository.replace("github.com", "colab.research.google.com/github")
        link = r"\[the notebook\]\([./]+/(notebooks/\w+\.ipynb)\)"
        markdown = re.sub(link, rf"\g<0> ([open in Colab]({hosted}/blob/gh-pages/\1))", markdown)
    up = "../" * page.file.src_uri.count("/")
    return markdown.replace(f"]({up}../", f"]({up}")
