"""The examples in docs/, so that tests run what readers copy."""

import re

from tests.commands import CHECKOUT


def example(page, file):
    """The code block that opens with the file's name as a comment."""
    text = (CHECKOUT / "docs" / page).read_text()
    return re.search(rf"```\w+\n(# {re.escape(file)}\n.*?)```", text, re.DOTALL)[1]
