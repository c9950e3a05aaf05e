"""The variables that make `eval` display more."""

import pytest

TABLE = "application/vnd.sbx.table+json"
CHART = "application/vnd.sbx.chart+json"
FULL_DATA = ("--env", "SBX_EVAL_FULL_DATA=1")


def test_full_data_has_long_tables_and_lists_as_json(python):
    code = "import pandas as pd; display(pd.Series(range(1500)), [object()], {1: (2,)}); [0] * 1500"
    table, objects, nested, zeroes = python.eval(code, *FULL_DATA)["outputs"]
    assert (len(table[TABLE]["data"]), table[TABLE]["is_series"]) == (1500, True)
    assert (list(objects), nested["application/json"]) == (["text/plain"], {"1": [2]})
    assert (zeroes["application/json"], zeroes["text/plain"].count("0")) == ([0] * 1500, 1500)

    table, _, nested, zeroes = python.eval(code)["outputs"]
    assert (len(table[TABLE]["data"]), list(nested)) == (1000, ["text/plain"])
    assert zeroes["text/plain"].count("0") == 1000


@pytest.mark.slow
def test_full_data_stays_within_the_limits_of_an_output(python):
    code = """
import matplotlib.pyplot as plt, pandas as pd
cycle = []; cycle.append(cycle)
display(pd.DataFrame({'n': range(50_000)}), cycle)
plt.figure(figsize=(1, 1)); plt.plot(range(20_000));
"""
    answer = python.eval(code, *FULL_DATA)
    table, cycle, figure = answer["outputs"]
    assert (20_000 < len(table[TABLE]["data"]) < 50_000, list(cycle)) == (True, ["text/plain"])
    assert len(figure[CHART]["axes"][0]["series"][0]["points"]) == 16_000
    assert answer["stderr"] == ""


def test_a_saved_image_is_shown_on_request(python):
    code = "import PIL.Image; PIL.Image.new('RGB', (2, 2)).save('/tmp/dots.png')"
    (shown,) = python.eval(code, "--env", "SBX_EVAL_SHOW_SAVED_IMAGES=1")["outputs"]
    assert shown["image/png"].startswith("iVBOR")
    assert python.eval(code)["outputs"] == []
