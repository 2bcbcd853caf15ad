import pytest
from browser import SCREENS, chromium_tab


@pytest.fixture(scope="module")
def _shared_tab():
    with chromium_tab() as page:
        yield page


@pytest.fixture
def tab(_shared_tab):
    """A laptop's browser. Any console output, error or stray request fails the test."""
    _shared_tab.set_viewport_size(SCREENS["laptop"])
    _shared_tab.problems.clear()
    yield _shared_tab
    _shared_tab.goto("about:blank")
    assert _shared_tab.problems == []


@pytest.fixture
def show(tab, tmp_path):
    """Opens a result's or a log's replay."""

    def open_page(run):
        run.save_html(tmp_path / "replay.html")
        tab.goto((tmp_path / "replay.html").as_uri())
        return tab

    return open_page
