import json
import os
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from agrupa import contract
from tests.support import ROOT, Server

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "Chromium must be on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda r: r.url.startswith(("http://127.0.0.1", "data:", "blob:")) or faults.append(r.url)
    )
    yield page
    page.close()
    assert faults == []


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path().read_text("utf-8-sig")


def test_from_upload_to_download_at_phone_width(page, server):
    page.goto(server.url)
    page.set_input_files("#file", ROOT / "examples/customers.csv")
    page.get_by_role("group", name="basket").get_by_label("Use").select_option("describe")
    page.get_by_role("button", name="Find clusters").click()
    report = page.frame_locator("#report")
    expect(report.locator(".verdict")).to_contain_text("fall into 3 clusters")

    page.get_by_label("Number of clusters").fill("2")
    page.get_by_label("Method").select_option("hierarchical")
    page.get_by_label("Number of clusters").press("Enter")
    expect(report.locator(".verdict")).to_contain_text("split into 2 clusters")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    labels = [int(line.split(",")[1]) for line in download(page, "Download labels").splitlines()[1:]]
    model = json.loads(download(page, "Download model"))
    assert (len(labels), model["method"]) == (300, "hierarchical")
    assert "basket" not in [column["name"] for column in model["columns"]]
    command, environment = page.inner_text("#curl"), os.environ | {"no_proxy": "127.0.0.1"}
    output = subprocess.check_output(command, shell=True, cwd=ROOT / "examples", env=environment)
    assert json.loads(output)["labels"] == labels


def test_the_methods_on_offer_are_the_contracts(page, server):
    page.goto(server.url)
    titles = [method["title"] for method in contract.document()["x-methods"]]
    expect(page.locator("#method option")).to_have_text(["Work it out", *titles])


def test_errors_appear_beside_what_they_name(page, server):
    def upload(text):
        page.set_input_files("#file", {"name": "t.csv", "mimeType": "text/csv", "buffer": text.encode()})

    page.goto(server.url)
    upload("<b>pay</b>,age\n1,30\nlots,40\n3,50\n")
    expect(page.get_by_role("group", name="<b>pay</b>").get_by_role("alert")).to_contain_text("lots")
    page.get_by_role("group", name="<b>pay</b>").get_by_label("Type").select_option("nominal")
    page.get_by_label("Number of clusters").fill("9")
    page.get_by_role("button", name="Find clusters").click()
    expect(page.locator("div:has(> #k)").get_by_role("alert")).to_contain_text("distinct rows")
    upload("2019,2020\n1,5\n7,2\n")
    expect(page.locator("div:has(> #header)").get_by_role("alert")).to_be_visible()


def test_an_example_by_keyboard_with_a_key(page):
    with Server(api_keys="sesame", max_jobs=1) as server:
        page.goto(server.url)
        page.get_by_role("button", name="irises").press("Enter")
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("sesame\n")
        page.get_by_role("button", name="Find clusters").press("Enter")
        expect(page.frame_locator("#report").locator(".verdict")).to_contain_text("150 rows")
        assert "sesame" not in page.inner_text("#curl")


@pytest.mark.parametrize("as_form", [False, True])
def test_try_it_out_in_swagger(page, server, as_form):
    page.set_viewport_size({"width": 1200, "height": 900})
    page.goto(f"{server.url}/docs#/Analyses/kmeans")
    page.get_by_role("button", name="Try it out").click()
    if as_form:
        page.get_by_label("Request content type").select_option("multipart/form-data")
        page.set_input_files("input[type=file]", ROOT / "service/agrupa/server/page/iris.csv")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
