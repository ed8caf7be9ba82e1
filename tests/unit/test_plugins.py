import sys

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import plugins
from tests.packages import install


@pytest.fixture
def add(tmp_path, monkeypatch):
    def add(source, **how):
        install(tmp_path, monkeypatch, plugins.TOOLS, "zoom", "acme.lens.zoom:TOOL", source, **how)

    return add


def test_identity_follows_source_and_version_without_importing(add):
    seen = []
    for source, version in ("TOOL = 1", "1"), ("TOOL = 2", "1"), ("TOOL = 2", "2"):
        add(source, version=version)
        seen.append(plugins.identity(plugins.TOOLS, "zoom"))
    assert len(set(seen)) == 3 and "acme" not in sys.modules
    assert plugins.load(plugins.TOOLS, "zoom") == 2
    assert plugins.identity(plugins.TOOLS, "zoom") == seen[-1]


def test_failures_name_the_package(add):
    add("import absent_library")
    with pytest.raises(ReelseekError, match=r"acme 1\.0 .*absent_library"):
        plugins.load(plugins.TOOLS, "zoom")
    with pytest.raises(ReelseekError, match=r"adds `pan` .*installed: zoom"):
        plugins.load(plugins.TOOLS, "pan")
    add("TOOL = 1", package="rival")
    with pytest.raises(ReelseekError, match=r"acme 1\.0 and rival 1\.0 both add `zoom`"):
        plugins.installed(plugins.TOOLS)
