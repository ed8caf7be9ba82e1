"""Human review: the page, the spreadsheet, reviewers' decisions and how they apply."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
"""The review page's files. The deployed page and the report share its player and its timeline."""
