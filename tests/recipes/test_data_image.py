"""The image `data` runs the code that is written for today's pandas and matplotlib."""

import json
import re
from pathlib import Path

import pytest
from host import Box, output

pytestmark = pytest.mark.image("data")

RECIPE = Path("/usr/share/sbx/recipes/data.conf")
SPREADSHEET = """
import pandas as pd
months = pd.date_range("2024-01-01", periods=2, freq="ME")
pd.DataFrame({"月": months, "sales": [3, 4]}).to_excel("sales.xlsx", index=False)
pd.read_excel("sales.xlsx").to_parquet("sales.parquet")
frame = pd.read_parquet("sales.parquet")
print(frame["月"].dt.day.tolist(), "|" in frame.to_markdown(), "<table" in frame.style.to_html())
"""
CHARTS = """
import io, warnings
import matplotlib.pyplot as plt, seaborn

def missing_glyphs():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plt.figure(figsize=(2, 1)).suptitle("销售 売上げ 매출")
        plt.savefig(io.BytesIO())
    plt.close()
    return any("missing from" in str(each.message) for each in caught)

results = [missing_glyphs()]
seaborn.set_theme()
results.append(missing_glyphs())
plt.style.use("seaborn-v0_8")
results.append(missing_glyphs())
plt.rcParams["font.family"] = "DejaVu Sans"
print(results, missing_glyphs())
"""
LIBRARIES = """
import bs4, PIL.Image, plotly.express, scipy.stats, sklearn.linear_model, yaml
fit = sklearn.linear_model.LinearRegression().fit([[1], [2]], [2, 4])
print(round(fit.coef_[0]), scipy.stats.norm.cdf(0), bs4.BeautifulSoup("<b>x", "lxml").b.text)
print(yaml.safe_load("a: 1"), plotly.express.bar(y=[1]).data[0].type)
"""


@pytest.fixture(scope="module")
def box():
    deadlines = ("--ttl", "1h", "--idle", "1h", "--timeout", "1h")
    box = Box(output("sbxctl", "create", "--image", "data", *deadlines).strip())
    yield box
    output("sbxctl", "stop", box.name)


def evaluate(box, code):
    return output("sbxctl", "eval", box.name, input=code)


def test_the_first_cell_finds_pandas_loaded(box):
    code = "import sys; print({'pandas', 'matplotlib.pyplot', 'scipy.stats'} - set(sys.modules))"
    assert evaluate(box, code) == "{'scipy.stats'}\n"


def test_month_ends_go_through_a_spreadsheet_and_parquet(box):
    assert evaluate(box, SPREADSHEET) == "[31, 29] True True\n"


def test_a_chart_has_cjk_labels_under_any_theme(box):
    assert evaluate(box, CHARTS) == "[False, False, False] True\n"


def test_the_other_libraries_work(box):
    assert evaluate(box, LIBRARIES) == "2 0.5 x\n{'a': 1} bar\n"


def test_the_pinned_releases_are_installed_and_agree(box):
    listed = json.loads(box.output("pip check >&2 && pip list --format json"))
    installed = {(each["name"].lower(), each["version"]) for each in listed}
    pins = set(re.findall(r"([\w-]+)==([\d.]+)", RECIPE.read_text()))
    assert {name for name, _ in pins & installed} == {name for name, _ in pins} > {"pandas"}


def test_it_has_an_analysts_tools(box):
    assert box.output("git init -q && git status -s >&2 && sudo id -u") == "0\n"
    box.output("for tool in apt-get curl jq node rg unzip; do command -v $tool || exit; done")
