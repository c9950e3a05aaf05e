"""`eval` as a notebook's cell: IPython's syntax, outputs, and the environment."""

import json

import pytest
from host import ending, journal, journal_from_here, output, read_until, sbxctl, spawned

TABLE = "application/vnd.sbx.table+json"
CHART = "application/vnd.sbx.chart+json"
PYPLOT = "import matplotlib.pyplot as plt\nplt.rc('figure', figsize=(1, 1))\n"
IS_WARM = "import sys; 'pandas' in sys.modules"


def texts(answer):
    return [bundle["text/plain"] for bundle in answer["outputs"]]


def series_of(bundle):
    return [series for axes in bundle[CHART]["axes"] for series in axes["series"]]


@pytest.mark.smoke
def test_a_cell_has_ipythons_syntax_and_its_outputs_come_in_order(python):
    code = """
%matplotlib inline
import asyncio
from IPython.display import JSON, Markdown
print('first')
display(Markdown('# second'))
!echo third
display('fourth', JSON([5]))
await asyncio.sleep(0, int)
"""
    printed = output("sbxctl", "eval", python.name, input=code)
    assert printed == "first\n# second\nthird\n'fourth'\n[5]\n<class 'int'>\n"
    answer = python.eval("display(JSON({'a': [float('nan'), 2**70]})); int")
    assert answer["outputs"][0]["application/json"] == {"a": [None, str(2**70)]}
    assert (texts(answer)[1], answer["main_output"], answer["value"]) == ("int", 1, "<class 'int'>")


def test_a_semicolon_hides_the_output_and_keeps_the_value(python):
    answer = python.eval("6 * 7;")
    assert (answer["outputs"], answer["value"]) == ([], "42")


def test_a_table_comes_as_data(python):
    code = "import pandas as pd\npd.DataFrame({'n': [1.5, None], 't': pd.Timestamp(0)}, ['x', 'y'])"
    (bundle,) = python.eval(code)["outputs"]
    assert "<table" in bundle["text/html"]
    table = bundle[TABLE]
    assert (table["columns"], table["index"]) == (["n", "t"], ["x", "y"])
    assert table["data"] == [[1.5, "1970-01-01T00:00:00"], [None, "1970-01-01T00:00:00"]]
    table = python.eval("pd.Series(range(5000))")["outputs"][0][TABLE]
    assert (len(table["data"]), table["row_count"]) == (1000, 5000)


@pytest.mark.smoke
def test_each_show_gives_a_chart_with_its_data(python):
    first = "plt.plot([1, 2], [3, 4], label='up'); plt.title('T'); plt.xlabel('X'); plt.show()\n"
    answer = python.eval(PYPLOT + first + "plt.bar(['a'], [5]); plt.show()")
    line, bars = answer["outputs"]
    assert [each["png_base64"] for each in answer["figures"]] == [
        line["image/png"],
        bars["image/png"],
    ]
    (axes,) = line[CHART]["axes"]
    assert (axes["title"], axes["x"]["label"]) == ("T", "X")
    points = [[1, 3], [2, 4]]
    assert axes["series"] == [{"type": "line", "label": "up", "count": 2, "points": points}]
    assert series_of(bars)[0]["bars"] == [{"label": "a", "value": 5, "base": 0, "width": 0.8}]


@pytest.mark.slow
def test_the_other_kinds_of_chart(python):
    code = """
import pandas as pd
figure, plots = plt.subplots(1, 5)
plots[0].pie([1, 3], labels=['a', 'b'])
plots[1].boxplot([1, 2, 3, 4, 50])
plots[2].scatter(pd.to_datetime(['2024-03-05']), [1])
plots[3].plot(range(5000))
pd.Series([7, 8], pd.date_range('2024-01-01', periods=2)).plot(ax=plots[4])
figure
"""
    answer = python.eval(PYPLOT + code)
    assert len(answer["figures"]) == 1
    pie, box, scatter, long, dated = series_of(answer["outputs"][0])
    assert [(each["label"], each["angle"]) for each in pie["slices"]] == [("a", 90), ("b", 270)]
    assert (box["boxes"][0]["median"], box["boxes"][0]["outliers"]) == (3, [50])
    assert scatter["points"] == [["2024-03-05T00:00:00", 1]]
    assert (long["count"], len(long["points"]), long["points"][-1]) == (5000, 1000, [4999, 4999])
    assert dated["points"] == [["2024-01-01", 7], ["2024-01-02", 8]]

    code = (
        "plt.switch_backend('agg')\nfor n in (1, 2): plt.plot([n]); plt.show()\n%matplotlib inline"
    )
    assert [len(series_of(bundle)) for bundle in python.eval(code)["outputs"]] == [1, 1]


def test_outputs_stream_as_they_are_made(python):
    python.output("rm -f gate; mkfifo gate")
    with spawned("sbxctl", "eval", "--json", "--stream", python.name) as process:
        process.stdin.write(b"display(1); open('gate').read(); 2")
        process.stdin.close()
        first = json.loads(read_until(process.stdout, b"\n"))
        python.output(": >gate")
        second, last = map(json.loads, process.stdout.read().splitlines())
    assert (first, second["is_main"]) == ({"output": {"text/plain": "1"}, "is_main": False}, True)
    assert texts(last) == ["1", "2"]
    assert "--json" in sbxctl("eval", "--stream", python.name).stderr


@pytest.mark.slow
def test_outputs_are_bounded_and_say_what_is_missing(python):
    show = "from IPython.display import publish_display_data as show\n"
    answer = python.eval(show + "for n in range(1100): show({'text/plain': 'n'})\n'last'")
    assert (len(answer["outputs"]), texts(answer)[-1]) == (1000, "'last'")
    assert "at most 1000" in answer["stderr"]
    answer = python.eval("show({'text/plain': 'kept', 'application/json': [0] * 100_000})")
    assert (answer["outputs"], "too large" in answer["stderr"]) == ([{"text/plain": "kept"}], True)


def test_an_interrupted_await_does_not_go_on_in_a_later_cell(python):
    code = "import asyncio; went_on = False; gate = asyncio.Event()"
    python.value(code + "; await asyncio.sleep(0)")
    answer = python.eval("await gate.wait(); went_on = True", "--timeout", "1s")
    assert (ending(answer), answer["variables_kept"]) == (("timed_out", None, 124), True)
    assert python.value("gate.set(); await asyncio.sleep(0.01); went_on") is False
    assert python.value("asyncio.run(asyncio.sleep(0, 3))") == 3


def test_a_calls_variables_reach_the_time_zone_and_the_codes_own_last(python):
    zone = "import os, time; time.strftime('%z'), os.environ.get('TZ'), os.environ['LOGNAME']"
    python.eval("%env LOGNAME=mine")
    assert python.eval(zone, "--env", "TZ=JST-9")["value"] == "('+0900', 'JST-9', 'mine')"
    assert python.value(zone) == ("+0000", None, "mine")


def test_a_sandboxs_variables_act_as_in_a_new_python3(create):
    """The module in PYTHONPATH also hides IPython, so this shows plain Python too."""
    variables = ["TZ=JST-9", "PYTHONHASHSEED=7", "PYTHONPATH=/tmp/lib", "LC_ALL=C", "PYTHONUTF8=0"]
    box = create("--image", "python", *(f"--env={each}" for each in variables))
    hide = "raise ModuleNotFoundError(name=__name__)"
    box.output(f"mkdir /tmp/lib; echo '{hide}' >/tmp/lib/IPython.py")
    look = "import sys, time; print(time.tzname, hash('a'), sys.getfilesystemencoding(), sys.path)"
    answer = box.eval(look + "; 6 * 7")
    assert answer["stdout"] == box.output("python3", input=look)
    assert (answer["outputs"], answer["stderr"]) == ([{"text/plain": "42"}], "")
    assert box.eval("!true")["traceback"]["type"] == "SyntaxError"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "is_warm"),
    [
        ("API_KEY=1", True),
        ("LANG=C.UTF-8", True),
        ("OPENBLAS_NUM_THREADS=1", False),
        ("MPLCONFIGDIR=/tmp/config", False),
    ],
)
def test_only_a_variable_that_was_read_costs_the_warm_start(create, variable, is_warm):
    assert create("--image", "python", "--env", variable).value(IS_WARM) is is_warm


@pytest.mark.slow
def test_a_guest_that_is_too_small_for_the_warm_start_does_without_it(create):
    since = journal_from_here()
    assert create("--image", "python", "--memory", "128M").value(IS_WARM) is False
    assert any("does not fit in the guest's memory" in str(each) for each in journal(since))


@pytest.mark.slow
@pytest.mark.image("plain-python")
def test_an_image_without_ipython_is_warm_and_shows_charts(create):
    box = create("--image", "plain-python")
    assert box.value(IS_WARM + ", 'IPython' in sys.modules") == (True, False)
    answer = box.eval(PYPLOT + "plt.plot([1]); plt.show(); plt.plot([2]); 3")
    first, value, second = answer["outputs"]
    assert (value, len(answer["figures"])) == ({"text/plain": "3"}, 2)
    assert [series_of(each)[0]["points"] for each in (first, second)] == [[[0, 1]], [[0, 2]]]
