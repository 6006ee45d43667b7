import os
import shutil

import pytest
from selenium import webdriver

from tests.support import require


@pytest.fixture(scope="session")
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(program and driver, "chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    for flag in (
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--window-size=1400,1000",
        *quiet,
        *as_root,
    ):
        options.add_argument(flag)
    options.add_argument("--disable-dev-shm-usage")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.get_log("browser")  # drops the previous test's errors
    yield chromium
    chromium.get("about:blank")  # a dashboard's page would go on polling
