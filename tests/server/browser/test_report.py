import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.browser
# A4 within margins of 15 mm, in CSS pixels.
PAPER = 680
# Of each text in the visible plots: its size on screen.
TEXT_SIZES = """[...document.querySelectorAll("svg text")].filter((text) => text.getBoundingClientRect().width).map(
    (text) => parseFloat(getComputedStyle(text).fontSize) * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b))"""
CUT_OFF = """[...document.querySelectorAll("td, th, svg, p")].filter(
    (own) => own.getBoundingClientRect().right > innerWidth + 1 || own.scrollWidth > own.clientWidth + 1).length"""


@pytest.mark.parametrize("k", [2, 8, 20])
def test_it_is_legible_on_a_desktop_a_phone_and_paper(page, client, rng, k):
    groups = rng.integers(k, size=400)
    names = [
        f"Valor médio das compras de {kind} no último ano (R$)"
        for kind in ("roupas", "móveis", "alimentação")
    ]
    values = 1e6 + 3e5 * (rng.normal(size=(k, 3))[groups] + 0.1 * rng.normal(size=(400, 3)))
    table = pd.DataFrame(np.round(values, 2), columns=names).to_csv(index=False)
    page.set_content(
        client.post(f"/analyze?k={k}", files={"file": table}, headers={"Accept": "text/html"}).text
    )

    for media, width in (("screen", 1200), ("screen", 390), ("print", PAPER)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CUT_OFF) == 0
        assert min(page.evaluate(TEXT_SIZES)) >= 9
        assert page.locator(".means td:visible").count() >= len(names) * (k + 1)
    assert page.pdf(format="A4").startswith(b"%PDF")
