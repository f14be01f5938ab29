# The tools are those of the `dev` extra, so commit with that virtual environment active.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ruff format .
        language: system
        types_or: [python, pyi, jupyter, markdown]
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: lint-imports
        language: system
        files: ^(jaxsafe/|textenv/|pyproject\.toml$)
        pass_filenames: false
