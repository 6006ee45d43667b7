"""Looking at a page in the browser."""

from tests.support import wait_for

_JOINER = "\u2060"  # invisible


def text(browser, selector="body"):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText ?? e.textContent)"
    return "\n".join(browser.execute_script(script, selector)).replace(_JOINER, "")


def wait_for_text(browser, wanted, selector="body"):
    wait_for(lambda: wanted in text(browser, selector))


def drawn(browser, plot_id):
    """The traces that Plotly has drawn there."""
    script = "return document.getElementById(arguments[0])?.data?.map(({name, x, y}) => ({name, x, y})) ?? []"
    return browser.execute_script(script, plot_id)


def planted(browser):
    """The links and images that `made_up.MARKUP` would be if it were taken for markup."""
    return browser.find_elements("css selector", "[*|href*=planted], [src*=planted]")


def errors(browser):
    """Since the last call."""
    return [entry["message"] for entry in browser.get_log("browser")]
