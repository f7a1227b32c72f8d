site_name: ga4sdk
site_description: Turn Google Analytics 4's raw export into tables that analysts trust.
use_directory_urls: false

theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Fields, totals and stitching: fields.md
      - Traffic sources and channels: traffic.md
      - Filters and URL scrubbing: filters.md
      - Events and transactions: events.md
      - Marts: marts.md
      - Enrichments: enrichments.md
      - Custom models: models.md
      - Assertions: assertions.md
      - Test your models: testing.md
      - Changes, upgrades and rebuilds: changes.md
      - Multiple properties: properties.md
      - Migration guide: migration.md
  - Deployment:
      - BigQuery: bigquery.md
      - DuckDB: duckdb.md
      - File exports: files.md
      - Scheduling: scheduling.md
      - HTML report: report.md
      - dbt and Dataform: dbt-and-dataform.md
  - Concepts:
      - Table semantics: semantics.md
      - Incremental runs: incremental.md
      - Discrepancies with GA4: discrepancies.md
      - Performance: performance.md
      - Architecture: architecture.md
  - Reference:
      - Columns: columns.md
      - Command line: command-line.md
      - Config file: config.md
      - Operators and functions: operators.md
      - Python API: api.md

extra_css: [extra.css]
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - macros: { module_name: docs/columns, render_by_default: false, on_error_fail: true, on_undefined: strict }
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_section_style: list
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
