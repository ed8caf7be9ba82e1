"""A report, opened in a real browser."""

import pytest

from reelseek.components.metrics.scores import score_episodes
from reelseek.components.report.page import write_report
from tests.browser import chromium
from tests.unit.report.records import SAMPLE, Noise


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and fails if it logs an error or asks for anything but itself."""
    page, path, faults = browser.new_page(), tmp_path / "report.html", []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith(path.as_uri()) or faults.append(sent.url))

    def open_report(episodes, samples=(SAMPLE,), **sections):
        metrics = {name: score_episodes(samples, runs) for name, runs in episodes.items()}
        arguments = {"metrics": metrics, "samples": samples, "episodes": episodes, **sections}
        write_report(path, frames=Noise(), **arguments)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert not faults
