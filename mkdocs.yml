# `make docs` copies the pages, and the files that they link to, into docs_dir.
site_name: pomdp-gym
docs_dir: build/pages
site_dir: build/site
strict: true
use_directory_urls: false
theme: readthedocs
validation:
  anchors: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
