"""Debian's two browsers behind one small interface. Both show the dark theme, and neither has a network."""

from contextlib import contextmanager

from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

from tests.system.parts import program

HEIGHT = 800


class Chromium:
    def __init__(self, page):
        self.page, self.requests, self.messages = page, [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: self.messages.append(message.text))  # where blocked requests show

    def open(self, path, width):
        self.page.set_viewport_size({"width": width, "height": HEIGHT})
        self.page.goto(path.as_uri())

    def click(self, selector):
        self.page.locator(selector).first.click()

    def value(self, expression):
        return self.page.evaluate(expression)


class Firefox:
    """Playwright drives only its own build of Firefox, so this goes through Mozilla's Marionette."""

    def __init__(self, client):
        self.client = client

    def open(self, path, width):
        self.client.set_window_rect(width=width, height=HEIGHT)
        self.client.navigate(path.as_uri())

    def click(self, selector):
        self.client.find_element("css selector", selector).click()

    def value(self, expression):
        return self.client.execute_script(f"return {expression.strip()}", sandbox=None)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield Chromium(browser.new_page(offline=True, color_scheme="dark"))


@contextmanager
def firefox(folder):
    preferences = {
        "network.dns.disabled": True,
        "network.proxy.type": 0,
        "layout.css.prefers-color-scheme.content-override": 0,  # dark
    }
    client = Marionette(
        bin=program("firefox-esr"), headless=True, port=0, prefs=preferences, gecko_log=str(folder / "log")
    )
    try:
        client.start_session()
        yield Firefox(client)
    finally:
        client.cleanup()
