"""The page of `explain --html`, in a real browser."""

import os
import shutil

import pytest

pytestmark = pytest.mark.slow
HOSTILE = "</script><img src=x onerror=alert(1)><!-- '`<i>`"
MODEL = f'''
    @njit
    def f(x):
        """{HOSTILE}
        </style>"""
        y = math.sin(x[0])  # {HOSTILE}
{"".join(f"        y = math.cos(y) * {k}.5{chr(10)}" for k in range(50))}
        return y * y
'''


@pytest.fixture
def browser(tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in (*flags.split(), "disable-sync", "window-size=1200,700", f"user-data-dir={tmp_path / 'profile'}"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def test_pointing_marks_counterparts_and_text_stays_text(command, save, tmp_path, browser):
    from selenium.webdriver import ActionChains

    save("<b>'model.py", MODEL)
    assert command("explain", "<b>'model.py:f", "--types", "f8[:]", "--html").exit_code == 0
    browser.get((tmp_path / "f.html").as_uri())

    def marked(pane):
        rows = f"[...document.querySelectorAll('.{pane} .row')]"
        lit = "getComputedStyle(row).backgroundColor != 'rgba(0, 0, 0, 0)'"
        return browser.execute_script(f"return {rows}.filter(row => {lit})")

    def point_at(pane, text):
        row = browser.find_element("xpath", f"//section[@class='{pane}']/div[contains(., '{text}')]")
        ActionChains(browser).move_to_element(row).perform()

    primal, adjoint = (browser.find_element("class name", name) for name in ("primal", "adjoint"))
    assert primal.rect["y"] == adjoint.rect["y"] and primal.rect["x"] + primal.rect["width"] <= adjoint.rect["x"] + 1
    assert not marked("adjoint")
    point_at("primal", "math.sin(x[0])")
    assert ["d_x[0]" in row.get_attribute("textContent") for row in marked("adjoint")].count(True) == 1
    assert len(marked("primal")) == 1
    point_at("adjoint", "# line 58")
    (row,) = marked("primal")
    assert "* 49.5" in row.text
    assert browser.execute_script("return arguments[0].getBoundingClientRect().bottom <= innerHeight", row)

    assert primal.get_attribute("textContent").count(HOSTILE) == 2 and "<b>'model.py" in primal.get_attribute(
        "textContent"
    )
    assert not browser.find_elements("css selector", "img, i, [src], [href]")
    assert len(browser.find_elements("tag name", "script")) == 1 and browser.get_log("browser") == []
