"""Pages under watch, and ways to read them."""

from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect

TABLET = {"width": 768, "height": 1024}
MARKUP = '<b id="injected">&amp;</b></script><!--'

_COLOURED = """(figure, name) => {
  const hex = getComputedStyle(figure).getPropertyValue(`--${name}`);
  const wanted = hex.match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
  const canvas = figure.querySelector("canvas");
  const pixels = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  pixels.drawImage(canvas, 0, 0);
  const { data } = pixels.getImageData(0, 0, canvas.width, canvas.height);
  let found = 0;
  for (let k = 0; k < data.length; k += 4) found += wanted.every((value, c) => Math.abs(data[k + c] - value) < 8);
  return found;
}"""


class Visit:
    """`allow` holds parts of the console errors that the test provokes: Chromium logs each refused request as one."""

    def __init__(self, browser, url, allow=(), **options):
        self._url, self._allow = url, allow
        self._context = browser.new_context(locale="en-GB", **options)
        self._context.set_default_timeout(120_000)
        self._errors, self._requests = [], []

    def __enter__(self):
        page = self._context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and self._errors.append(message.text))
        page.on("pageerror", lambda error: self._errors.append(error.stack))
        page.on("request", lambda request: self._requests.append(request.url))
        page.on("websocket", lambda socket: self._requests.append(socket.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(self._url)
        return page

    def __exit__(self, *_):
        self._context.close()
        assert [error for error in self._errors if not any(part in error for part in self._allow)] == []
        assert {urlsplit(url).netloc for url in self._requests} == {urlsplit(self._url).netloc}


def fact(page, label):
    """The value of a headline figure."""
    return page.locator(".facts > div", has=page.get_by_text(label, exact=True)).locator("dd").first


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def assert_drawn(section, *colours, figure=0):
    """A plot has ink of these colours of the style sheet."""
    plot = section.locator("figure").nth(figure)
    expect(plot).to_be_visible()
    for colour in colours:
        painted = f"([figure, name]) => ({_COLOURED})(figure, name) > 20"
        section.page.wait_for_function(painted, arg=[plot.element_handle(), colour], polling=100)


def assert_fits_the_window(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def export(page, label, folder):
    button(page, "Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name=label).click()
    path = Path(folder, download.value.suggested_filename)
    download.value.save_as(path)
    return path
