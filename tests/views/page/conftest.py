import os
import shutil

import pytest

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Tab:
    """A browser's tab, used as a person would use it."""

    def __init__(self, driver):
        self.driver = driver

    def open(self, file, width=1280, height=720, theme="light"):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        media = {"features": [{"name": "prefers-color-scheme", "value": theme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)
        self.driver.get(file.resolve().as_uri())

    def _actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def press(self, keys):
        """Characters and Selenium's names of keys, such as RIGHT, with spaces between."""
        from selenium.webdriver import Keys

        self._actions().send_keys(*(getattr(Keys, key) if key[1:] else key for key in keys.split())).perform()

    def element(self, selector, index=0):
        return self.driver.find_elements("css selector", selector)[index]

    def click(self, selector, index=0):
        self._actions().click(self._in_sight(selector, index)).perform()

    def hover(self, selector, index=0):
        """Returns the tooltip's lines."""
        self._actions().move_to_element(self._in_sight(selector, index)).perform()
        return self.tooltip()

    def _in_sight(self, selector, index):
        element = self.element(selector, index)
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def tooltip(self):
        return self.element("#tooltip").text.split("\n")

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((element) => element.textContent)"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")


@pytest.fixture(scope="session")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    driver_program = shutil.which("chromedriver")
    if not (program and driver_program):
        pytest.skip("no browser: install chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox does not start as root.
    for flag in _FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_program)) as driver:
        yield driver


@pytest.fixture
def tab(browser):
    """The test fails if a script throws, or if the page tries to load anything: the browser logs both."""
    yield Tab(browser)
    assert [entry["message"] for entry in browser.get_log("browser")] == []
