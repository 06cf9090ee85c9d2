"""Sphinx's settings for `make docs`. The build needs no network, and the site loads nothing from one."""

import sys
import tomllib
from pathlib import Path

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS / "_ext"))

project = "Skyjo for reinforcement learning"
release = tomllib.loads((DOCS.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "plain_sentences",
    "plain_signatures",
    "reference_pages",
    "repository_pages",
]
exclude_patterns = ["_build", "runs", ".ipynb_checkpoints"]
default_role = "code"
smartquotes = False  # they would turn the two hyphens of a flag into a dash
myst_heading_anchors = 4
nb_execution_mode = "off"  # the notebook holds its outputs: `make tutorial` renews them

autodoc_member_order = "bysource"
autodoc_typehints = "signature"
autodoc_mock_imports = ["pyspiel"]  # `make setup` leaves out OpenSpiel
autoclass_content = "both"
autosummary_generate = False
python_use_unqualified_type_names = True
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "Skyjo RL"
html_favicon = "../agents/skyjo_agents/web/static/icon.svg"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_show_search_summary = False  # a browser may not fetch the summaries from a site that is opened as files
