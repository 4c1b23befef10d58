"""Charts as inline SVG."""

from decimal import Decimal
from xml.etree.ElementTree import fromstring

import pytest

from foureyes.text import charts

ROWS = [("none", 0), ("rare", 1), ("half", Decimal(500_000)), ("most", 1_000_000)]


def test_a_bar_is_as_long_as_its_share_of_the_largest_and_a_rare_one_still_shows():
    chart = fromstring(charts.bars("Runs", ROWS))
    assert [it.get("width") for it in chart.findall("rect")[1::2]] == ["0.00%", "1.00%", "50.00%", "100.00%"]
    assert chart.get("aria-label") == "Runs. none: 0; rare: 1; half: 500,000; most: 1,000,000"


def test_a_column_is_as_tall_as_its_share_of_the_largest_and_an_empty_one_is_faint():
    found = [(it.get("height"), it.get("opacity")) for it in fromstring(charts.columns("Runs", ROWS))]
    assert found == [("1.5", "0.2"), ("1.5", "1"), ("36.0", "1"), ("72.0", "1")]


@pytest.mark.parametrize("draw", [charts.bars, charts.columns])
def test_labels_stay_text_and_nothing_to_draw_is_no_error(draw):
    chart = fromstring(draw('"><a>', [("<script>\u202e", 0)]))
    assert chart.get("aria-label").startswith('"><a>')
    assert "".join(chart.itertext()).startswith("<script>\\u202e")
    assert len(fromstring(draw("Nothing", []))) == 0
