import io
import json
import os
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from agrupa import contract
from tests.support import ROOT, Server

pytestmark = pytest.mark.browser
CUSTOMERS = ROOT / "examples/customers.csv"
TWO_GROUPS = "x,y\n" + "".join(f"{row % 2 * 50 + row % 7},{row % 2 * 50 + row % 5}\n" for row in range(40))


@pytest.fixture
def page(page, server):
    page.goto(server.url)
    return page


def upload(page, content, name="t.csv"):
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": buffer})


def press(page, name):
    page.get_by_role("button", name=name).click()


def column(page, name):
    return page.get_by_role("group", name=name, exact=True)


def run(page):
    """Returns the options that the page sent."""
    expect(page.locator("#status")).to_be_hidden()
    press(page, "Find clusters")
    expect(page.locator("#result-title")).to_be_focused()
    sent = re.search(r"options=(.*)'$", page.text_content("#curl"))
    return json.loads(sent[1]) if sent else {}


def verdict(page):
    return page.frame_locator("#report").locator(".verdict")


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    return started.value.path().read_text("utf-8-sig")


def table_from(page, button):
    return pd.read_csv(io.StringIO(download(page, button)))


def copied_command_gives(page, folder, **variables):
    environment = os.environ | {"no_proxy": "127.0.0.1"} | variables
    return json.loads(
        subprocess.check_output(page.text_content("#curl"), shell=True, cwd=folder, env=environment)
    )


def test_from_upload_to_downloads_with_one_analysis(page):
    page.set_input_files("#file", CUSTOMERS)
    column(page, "basket").get_by_label("Use").select_option("describe")
    page.get_by_label("Number of clusters").fill("2")
    page.get_by_label("Method").select_option("hierarchical")
    page.get_by_label("Number of clusters").press("Enter")
    expect(verdict(page)).to_contain_text("split into 2 clusters")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    expect(page.locator("#outdated")).to_be_hidden()

    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/")[2]))
    page.get_by_label("Number of clusters").fill("5")
    expect(page.locator("#outdated")).to_be_visible()
    page.get_by_text("Name the clusters").click()
    page.get_by_label("Cluster 1 (").fill("<b>Famílias</b>")
    expect(page.frame_locator("#report").locator(".clusters")).to_contain_text("<b>Famílias</b>")

    labels, model = table_from(page, "Download labels"), json.loads(download(page, "Download model"))
    assert set(labels.cluster_name[labels.cluster == 1]) == {"<b>Famílias</b>"}
    assert (model["method"], model["names"]) == ("hierarchical", [None, "<b>Famílias</b>"])
    assert "basket" not in [own["name"] for own in model["columns"]]
    assert "&lt;b&gt;Famílias" in download(page, "Download report")
    table, original = table_from(page, "Download my table"), pd.read_csv(CUSTOMERS)
    pd.testing.assert_frame_equal(table[original.columns], original)
    assert table.cluster.equals(labels.cluster)
    assert "analyze" not in asked
    assert copied_command_gives(page, CUSTOMERS.parent)["labels"] == labels.cluster.tolist()

    page.get_by_label("Number of clusters").fill("2")
    expect(page.locator("#outdated")).to_be_hidden()


@pytest.mark.parametrize("method", [method["name"] for method in contract.document()["x-methods"]])
def test_every_method_gives_the_table_that_is_on_screen(page, method):
    press(page, "irises")
    page.get_by_label("Method").select_option(method)
    assert run(page)["method"] == method
    assert table_from(page, "Download my table").cluster.equals(table_from(page, "Download labels").cluster)


def test_corrections_outlast_a_reading_option(page):
    upload(
        page,
        "size;a;b;w\n"
        + "".join(f"{'smlx'[row % 4] * 2};{row},5;{row % 3};{row % 2 + 1}\n" for row in range(24)),
    )
    column(page, "size").get_by_label("Type").select_option("ordinal")
    for _ in range(2):
        press(page, "Move ss up")
    press(page, "Move mm up")
    column(page, "b").get_by_label("Use").select_option("describe")
    column(page, "a").get_by_label("Weight", exact=True).fill("2")
    column(page, "w").get_by_label("Use").select_option("weight")
    page.get_by_text("If the file is not read correctly").click()
    with page.expect_response("**/columns"):
        page.get_by_label("Decimal mark").select_option(",")
    page.get_by_label("Transform").select_option("rank")
    options = run(page)
    assert options["columns"][0] == {"name": "size", "type": "ordinal", "levels": ["ss", "mm", "ll", "xx"]}
    assert options["columns"][1:3] == [{"name": "a", "weight": 2}, {"name": "b", "role": "describe"}]
    assert (options["decimal"], options["weight_column"], options["transform"]) == (",", "w", "rank")


def test_ratings_start_in_their_own_order(page):
    upload(page, "view,x\n" + "Agree,1\nDisagree,5\nNeutral,2\nStrongly agree,9\n" * 5)
    expect(column(page, "view").locator("li")).to_contain_text(
        ["Disagree", "Neutral", "Agree", "Strongly agree"]
    )


def test_a_column_that_was_set_aside_can_be_kept(page, rng):
    table = pd.read_csv(io.StringIO(TWO_GROUPS)).assign(coin=rng.choice(["heads", "tails"], 40))
    upload(page, table.to_csv(index=False))
    run(page)
    column(page, "coin").get_by_role("button", name="Cluster on it anyway").click()
    run(page)
    assert "coin" in [own["name"] for own in json.loads(download(page, "Download model"))["columns"]]


def test_another_file_or_cancel_ends_a_run(page):
    page.route("**/analyze", lambda _: None)
    upload(page, TWO_GROUPS)
    press(page, "Find clusters")
    expect(page.locator("#status")).to_be_visible()
    upload(page, "a\n1\n5\n9\n", "other.csv")
    expect(page.locator("#chosen")).to_have_text("other.csv: 3 rows")
    expect(page.locator("#status")).to_be_hidden()
    press(page, "Find clusters")
    press(page, "Cancel")
    expect(page.locator("#status")).to_be_hidden()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_file_that_is_corrected_on_disk(page, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(TWO_GROUPS)
    page.set_input_files("#file", path)
    page.get_by_label("Number of clusters").fill("2")
    path.write_text(TWO_GROUPS + "3,3\n")
    os.utime(path, (0, 0))
    press(page, "Find clusters")
    expect(page.get_by_role("alert")).to_contain_text("Pick it again")
    page.set_input_files("#file", path)
    expect(page.locator("#chosen")).to_contain_text("41 rows")
    assert run(page) == {"k": 2}


def test_errors_lead_to_the_controls_that_settle_them(page):
    upload(page, TWO_GROUPS.replace("x", "<b>pay</b>") + "lots,4\n")
    alert = column(page, "<b>pay</b>").get_by_role("alert")
    expect(alert).to_contain_text("lots")
    expect(alert).not_to_contain_text(re.compile("`|stray_cells"))
    press(page, "Treat stray words as empty")
    expect(alert).to_have_count(0)
    page.get_by_label("Number of clusters").fill("99")
    press(page, "Find clusters")
    expect(page.locator("div:has(> #k)").get_by_role("alert")).to_contain_text("distinct rows")

    upload(page, "2019,2020\n1,5\n7,2\n", "years.csv")
    press(page, "It has the column names")
    expect(column(page, "2019")).to_be_visible()
    page.get_by_label("Encoding").fill("klingon")
    page.get_by_label("Encoding").blur()
    expect(page.locator("div:has(> #encoding)").get_by_role("alert")).not_to_contain_text("`")


def test_sheets_are_listed(page):
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"a": [1, 5, 9]}).to_excel(writer, sheet_name="2025", index=False)
        pd.DataFrame({"b": [1, 5, 9, 7]}).to_excel(writer, sheet_name="São Paulo", index=False)
    upload(page, book.getvalue(), "t.xlsx")
    page.get_by_label("Sheet").select_option("São Paulo")
    expect(page.locator("#chosen")).to_have_text("t.xlsx: 4 rows")


def test_placing_rows_with_a_saved_model_shows_their_drift(page, client):
    answer = client.post("/analyze", files={"file": CUSTOMERS.read_bytes()}).json()
    saved = {
        "name": "model.json",
        "mimeType": "application/json",
        "buffer": json.dumps(answer["model"]).encode(),
    }
    page.set_input_files("#file", CUSTOMERS)
    page.set_input_files("#model-file", saved)
    press(page, "Place the rows")
    expect(page.locator("#drift")).to_contain_text("They look like")
    assert table_from(page, "Download the placed table").cluster.tolist() == answer["labels"]

    table = pd.read_csv(CUSTOMERS)
    upload(page, table.assign(income=table.income * 100).to_csv(index=False))
    expect(page.locator("#placed")).to_be_hidden()
    press(page, "Place the rows")
    expect(page.locator("#drift")).to_contain_text("drifted far")
    expect(page.locator("#drifted li").first).to_contain_text("income")

    upload(page, TWO_GROUPS, "other.csv")
    press(page, "Place the rows")
    expect(page.get_by_role("alert")).to_contain_text("which this table lacks")


def test_progress_only_advances_and_is_in_plain_words(page, rng):
    page.evaluate("""() => {
        window.seen = [];
        const note = () => seen.push([progress.getAttribute("value"), stage.textContent]);
        new MutationObserver(note).observe(progress, { attributes: true });
    }""")
    upload(
        page,
        pd.DataFrame(rng.normal(size=(20_000, 4)) + 5 * rng.integers(3, size=(20_000, 1)))
        .add_prefix("x")
        .to_csv(index=False),
    )
    run(page)
    values, words = zip(
        *[(float(value), text) for value, text in page.evaluate("seen") if value], strict=True
    )
    assert len(values) > 1
    assert (np.diff(values) >= 0).all()
    assert set(words) <= {
        "Reading the table",
        "Looking for groups",
        "Testing how real they are",
        "Drawing the report",
    }


def test_the_reference_opens_beside_the_work_and_the_report_prints_alone(page):
    upload(page, TWO_GROUPS)
    run(page)
    with page.expect_popup():
        page.get_by_role("link", name="API reference").click()
    expect(verdict(page)).to_be_visible()
    page.evaluate("report.contentWindow.addEventListener('beforeprint', () => (window.printed = true))")
    press(page, "Print report")
    page.wait_for_function("() => window.printed")


def test_an_example_by_keyboard_with_a_key(page, tmp_path):
    with Server(api_keys="sesame", max_jobs=1) as server:
        page.goto(server.url)
        page.get_by_role("button", name="irises").press("Enter")
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("sesame\n")
        page.get_by_role("button", name="Find clusters").press("Enter")
        expect(verdict(page)).to_contain_text("150 rows")
        page.get_by_text("Repeat this from a terminal").click()
        expect(page.get_by_text("export AGRUPA_KEY")).to_be_visible()
        assert "sesame" not in page.inner_text("#curl")
        assert copied_command_gives(page, tmp_path, AGRUPA_KEY="sesame")["n"] == 150
