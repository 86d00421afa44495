import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from agrupa import contract
from tests.support import ROOT

pytestmark = pytest.mark.browser
CUSTOMERS = ROOT / "examples/customers.csv"
OPERATIONS = {path[1:]: item["post"] for path, item in contract.document()["paths"].items() if "post" in item}


def try_out(page, server, name, content_type=None):
    page.set_viewport_size({"width": 1200, "height": 900})
    page.goto(f"{server.url}/docs#/{OPERATIONS[name]['tags'][0]}/{name}")
    page.get_by_role("button", name="Try it out").click()
    if content_type:
        page.get_by_label("Request content type").select_option(content_type)


def execute(page):
    page.get_by_role("button", name="Execute").click()
    answer = page.locator(".live-responses-table tbody")
    assert answer.locator(".response-col_status").inner_text() == "200", answer.inner_text()
    return answer


def test_the_json_example(page, server):
    try_out(page, server, "kmeans")
    execute(page)


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_prefilled_form(page, server, client, name):
    try_out(page, server, name, "multipart/form-data")
    parts = OPERATIONS[name]["requestBody"]["content"]["multipart/form-data"]["schema"]["properties"]
    if "file" in parts:
        page.set_input_files("[data-property-name=file] input[type=file]", CUSTOMERS)
    if "model" in parts:
        model = client.post("/analyze", files={"file": CUSTOMERS.read_bytes()}).json()["model"]
        saved = {"name": "model.json", "mimeType": "application/json", "buffer": json.dumps(model).encode()}
        page.set_input_files("[data-property-name=model] input[type=file]", saved)
    execute(page)


def test_a_csv_body_has_a_field_for_its_options(page, server):
    try_out(page, server, "kmeans", "text/csv")
    page.locator("[data-param-name=options] input").fill('{"k": 2}')
    page.set_input_files("input[type=file]", ROOT / "service/agrupa/server/page/iris.csv")
    expect(execute(page)).to_contain_text('"k": 2')


def test_a_large_answer_is_a_download(page, server, rng):
    table = pd.DataFrame(rng.normal(size=(5_000, 3)), columns=list("abc")).to_csv(index=False)
    try_out(page, server, "hierarchical", "multipart/form-data")
    upload = {"name": "t.csv", "mimeType": "text/csv", "buffer": table.encode()}
    page.set_input_files("[data-property-name=file] input[type=file]", upload)
    with page.expect_download() as started:
        execute(page).get_by_text("Download file").click()
    assert json.loads(started.value.path().read_text())["n"] == 5_000
