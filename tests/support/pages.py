"""What a person does on the pages."""

import re

from playwright.sync_api import expect

from tests.support.data import DATA

FAITHFUL = (DATA / "faithful.csv").read_text()
PHONE = {"width": 390, "height": 844}
expect.set_options(timeout=30_000)  # milliseconds; a job may have to wait for the trainer


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def submit(page, action, content=None, filename="rows.csv", clicks=1, **entries):
    """Fill in the form that has the button `action`, and press that."""
    form = page.locator("form", has=button(page, action))
    if content is not None:
        data = content if isinstance(content, bytes) else content.encode()
        form.locator("[name=file]").set_input_files(
            {"name": filename, "mimeType": "", "buffer": data}
        )
    for name, value in entries.items():
        field = form.locator(f"[name={name}]")
        if not field.is_visible():
            form.locator("summary").click()
        is_choice = field.evaluate("field => field.tagName") == "SELECT"
        (field.select_option if is_choice else field.fill)(value)
    page.evaluate("document.body.id = 'left'")
    button(form, action).click(click_count=clicks, delay=40 * (clicks - 1))
    # The next page has come, and its job, if it has one, has ended.
    expect(page.locator("body:not(#left):not(:has(#cancel)) main")).to_be_visible()
    page.wait_for_load_state()


def train(page, name, content, action="Train", **entries):
    page.goto("./")
    submit(page, action, content, name=name, **entries)


def skip_plots(page):
    """Drawing them would take most of the tests' time."""
    page.route(re.compile(r"\.svg"), lambda route: route.abort())
    return page


def drawn_plots(page):
    page.unroute_all()
    page.reload()
    count = page.evaluate("[...document.images].filter(image => image.naturalWidth).length")
    skip_plots(page)
    return count


def fits_the_screen(locator):
    box = locator.bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= PHONE["width"]
