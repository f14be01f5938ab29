# Publishes the manual to the branch gh-pages. Choose that branch in the repository's Pages settings.
# A branch is used because Colab opens notebooks only from one.
name: Site

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: write

concurrency:
  group: site

jobs:
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      REPO_URL: ${{ github.server_url }}/${{ github.repository }}
      SITE_URL: https://${{ github.repository_owner }}.github.io/${{ github.event.repository.name }}/
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: pyproject.toml
      - run: pip install -e ".[docs]"
      - run: python tools/build_site.py
      - run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          pip install ghp-import
          ghp-import --no-jekyll --no-history --push site
