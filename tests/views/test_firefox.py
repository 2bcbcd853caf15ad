"""A smoke test of the live page in Firefox, driven through its own Marionette protocol."""

import shutil
import socket

import pytest
from browser import MISFITS, served

OFFLINE = {"network.dns.disabled": True}


@pytest.fixture
def firefox(tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette", reason="this needs marionette-driver")
    if not (binary := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("this needs firefox on PATH")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    driver = marionette.Marionette(
        bin=binary, port=port, headless=True, prefs=OFFLINE, gecko_log=str(tmp_path / "firefox.log")
    )
    try:
        driver.start_session()
        driver.timeout.implicit = 30
        yield driver
    finally:
        driver.cleanup()


def test_a_click_leads_to_the_right_belief(firefox):
    with served("flu") as address:
        firefox.navigate(address)
        firefox.find_element("css selector", '[data-variable="4"] [data-state="0"] .label').click()
        firefox.find_element("xpath", "//*[@id='summary'][contains(., '12 messages')]")
        firefox.find_element("xpath", "//*[@id='caption'][contains(., 'At rest')]")
        assert firefox.find_element("css selector", '[data-node="0"] .value').text == "0.656"
        assert firefox.execute_script(f"return ({MISFITS})()") == []
