# `python tools/build_site.py` fills build/docs from docs/, and builds the site with this.
docs_dir: build/docs
site_name: jaxsafe
site_description: Fast, checked environments for safe reinforcement learning, in JAX
# The workflow that publishes the site sets both.
site_url: !ENV [SITE_URL, null]
repo_url: !ENV [REPO_URL, null]
edit_uri: ""
validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  font: false
  icon:
    logo: material/shield-check
  features:
    - content.code.copy
    - content.tabs.link
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      accent: teal
      toggle: {icon: material/weather-night, name: Use the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      accent: teal
      toggle: {icon: material/weather-sunny, name: Use the light theme}
extra_css: [styles/extra.css]

markdown_extensions:
  - admonition
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
  - pymdownx.tabbed: {alternate_style: true}
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [griffe_sphinx, tools/manual/api.py]
            group_by_category: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_", "^__call__$"]
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_root_toc_entry: false
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/first-lesson.md
      - tutorials/rollouts.md
      - tutorials/faults.md
      - tutorials/text-games.md
  - How-to guides:
      - Bring your own:
          - guides/policy.md
          - guides/learner.md
          - guides/detector.md
          - guides/environment.md
          - guides/grid.md
          - guides/language-model.md
          - guides/logs.md
      - Experiments:
          - guides/experiments.md
          - guides/pictures.md
          - guides/adapters.md
          - guides/accelerator.md
          - guides/add-a-result.md
      - Coming from elsewhere:
          - guides/from-safeor-gym.md
          - guides/from-danesh-fern.md
          - guides/from-scerl.md
  - Environments:
      - environments/index.md
      - Operations:
          - environments/air-separation.md
          - environments/blending.md
          - environments/capacity-expansion.md
          - environments/grid-storage.md
          - environments/maintenance.md
          - environments/supply-chain.md
          - environments/task-networks.md
          - environments/unit-commitment.md
      - Control:
          - environments/cartpole.md
          - environments/acrobot.md
          - environments/lunar-lander.md
          - environments/locomotion.md
      - Text:
          - environments/text-games.md
  - Results:
      - results.md
      - speed.md
  - Reference:
      - reference/glossary.md
      - Environments and training:
          - reference/contract.md
          - reference/verdicts.md
          - reference/scenarios.md
          - reference/power-systems.md
          - reference/learners.md
      - Anomalies:
          - reference/faults.md
          - reference/detection.md
          - reference/audit.md
      - Text:
          - reference/textenv.md
          - reference/text-generator.md
          - reference/text-agents.md
          - reference/language-agents.md
      - Command line:
          - reference/commands.md
          - reference/files.md
      - API:
          - reference/api/jaxsafe.md
          - reference/api/anomalies.md
          - reference/api/detection.md
          - reference/api/extending.md
          - reference/api/adapters.md
          - reference/api/textenv.md
      - CHANGELOG.md
  - Explanations:
      - explanations/optimum.md
      - explanations/shields.md
      - explanations/model-based.md
      - explanations/anomaly-benchmark.md
      - explanations/text-benchmark.md
      - explanations/speed.md
      - explanations/architecture.md
      - CONTRIBUTING.md
