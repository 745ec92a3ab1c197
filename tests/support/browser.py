"""A real Chromium for the HTML pages."""

import json
import os
import shutil
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from selenium import webdriver

QUIET = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Browser(webdriver.Chrome):
    def __init__(self, chromium, chromedriver, directory):
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        for argument in (*QUIET, f"--user-data-dir={directory / 'profile'}"):
            options.add_argument(argument)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # It does not start as root otherwise.
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        # With the driver's path given, Selenium downloads nothing.
        super().__init__(options, webdriver.ChromeService(chromedriver))
        self._page = directory / "page.html"

    def show(self, html, *, width=1280, height=900, dark=False):
        """Open the page from a file, as its reader would."""
        self.get("about:blank")
        self.complaints(), self.fetched()
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "", "features": [scheme]})
        self._page.write_text(html, encoding="utf-8")
        self.get(self._page.as_uri())

    def one(self, selector):
        return self.find_element("css selector", selector)

    def texts(self, selector):
        """Of the matching elements that are visible."""
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter(each => each.checkVisibility()).map(each => each.textContent.trim())",
            selector,
        )

    def overflows(self):
        """Whether the page, or a table's frame, has more than fits across it."""
        return self.execute_script(
            "return [...document.querySelectorAll('html, .scroll')]"
            ".some(each => each.scrollWidth > each.clientWidth)"
        )

    def complaints(self):
        """Script errors and refusals by the page's policy, since the last call."""
        return [entry["message"] for entry in self.get_log("browser")]

    def fetched(self):
        """What the page has asked for besides itself, since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.get_log("performance"))
        sent = (each["params"] for each in events if each["method"] == "Network.requestWillBeSent")
        urls = (each["request"]["url"] for each in sent)
        return [url for url in urls if url != self._page.as_uri() and not url.startswith("data:")]


@contextmanager
def start_browser(directory):
    chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and chromedriver):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    # Selenium looks for a proxy as it starts and stops. Other tests must not see this variable.
    direct = patch.dict(os.environ, no_proxy="localhost,127.0.0.1")
    with direct:
        browser = Browser(chromium, chromedriver, directory)
    try:
        yield browser
    finally:
        with direct:
            browser.quit()
