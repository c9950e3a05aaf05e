"""The tools that sbx offers over MCP, as a model meets them."""

import base64
import json
import re
import urllib.request

import pytest
from host import SHARED, TIMEOUT, sbxctl_json
from mcp_client import Stdio, request, text_of, tool_call
from mcp_results import failure, note_of, shell, success

# As json.dumps() writes the list, o200k_base and cl100k_base take 3.7 bytes a token, and GPT-2 3.5.
BYTES_IN_A_TOKEN = 3


@pytest.fixture(scope="module")
def session(defaults):
    with Stdio("--image", "python") as client:
        first = client.call("shell", command="echo first")
        (name,) = (box["name"] for box in sbxctl_json("list") if box["name"].startswith("mcp-tmp-"))
        SHARED.append(name)
        client.first = first
        yield client
    SHARED.remove(name)


@pytest.fixture
def mcp(session):
    shell(session, "cd /workspace; find . -mindepth 1 -delete")
    return session


@pytest.fixture(scope="module")
def tools():
    with Stdio() as client:
        return {tool["name"]: tool for tool in client.ask(request("tools/list"))["result"]["tools"]}


def test_the_list_is_short_and_complete(tools):
    assert list(tools) == [
        *("shell", "run_code", "read_file", "write_file", "edit_file", "search_files"),
        *("expose_port", "query_source", "checkpoint", "restore"),
    ]
    assert len(json.dumps(list(tools.values()))) < 2500 * BYTES_IN_A_TOKEN
    for tool in tools.values():
        assert tool["description"]
        assert tool["outputSchema"]["required"]

    def having(hint):
        return {name for name, tool in tools.items() if tool["annotations"].get(hint)}

    assert having("readOnlyHint") == {"read_file", "search_files"}
    assert having("openWorldHint") == {"shell", "run_code", "expose_port", "query_source"}


def test_each_result_fits_its_schema(mcp, tools):
    types = {"string": str, "integer": int, "boolean": bool}
    calls = [
        ("shell", {"command": "false"}),
        ("run_code", {"code": "1"}),
        ("write_file", {"path": "a", "content": "one\ntwo\n"}),
        ("edit_file", {"path": "a", "old_text": "two", "new_text": "2"}),
        ("read_file", {"path": "a", "limit": 1}),
        ("search_files", {"pattern": "none"}),
    ]
    for name, arguments in calls:
        schema = tools[name]["outputSchema"]
        result = mcp.call(name, **arguments)["structuredContent"]
        assert set(schema["required"]) <= set(result)
        for member, value in result.items():
            assert type(value) is types[schema["properties"][member]["type"]], (name, member)


@pytest.mark.quick
def test_the_shell_keeps_its_state_and_gives_its_output_first(mcp):
    assert text_of(mcp.first) == "first\n"
    assert re.search("A new sandbox .* pandas.* no network", note_of(mcp.first))

    shell(mcp, "mkdir sub; cd sub; word=kept; say() { echo $word; }")
    assert mcp.call("shell", command="say; pwd")["content"] == [
        {"type": "text", "text": "kept\n/workspace/sub\n"}
    ]
    assert shell(mcp, r"printf 'a\0\377b' >&2") == "a\ufffd\ufffdb"
    assert shell(mcp, "cat") == "(empty)"


def test_a_server_stays_in_the_background_and_gets_a_url(mcp):
    shell(mcp, "echo hello >index.html; port=3000")
    command = "echo 'it'\\''s up'; exec python3 -m http.server $port # a comment"
    started = shell(mcp, command, background=True)
    pid, log = re.fullmatch(r"Started process (\d+)\. Its output goes to (\S+)\n", started).groups()
    shell(mcp, "until (: </dev/tcp/localhost/3000) 2>/dev/null; do sleep 0.2; done")

    url = success(mcp.call("expose_port", port=3000))["url"]
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/", url)
    assert urllib.request.urlopen(url, timeout=TIMEOUT).read() == b"hello\n"
    assert text_of(mcp.call("expose_port", port=3000)) == url
    assert text_of(mcp.call("read_file", path=log)).startswith("it's up\n")
    # Otherwise bash could report the job's end in another test's output.
    shell(mcp, f"kill {pid}; wait {pid}; true")


@pytest.mark.slow
def test_a_port_with_no_server_is_refused(mcp):
    assert "Start the server" in failure(mcp.call("expose_port", port=3999))


def test_a_slow_command_does_not_hold_up_the_shell(mcp):
    shell(mcp, "mkdir sub; cd sub; mkfifo gate")
    slow = mcp.send(tool_call("shell", {"command": "touch began; cat gate"}))
    while mcp.call("read_file", path="sub/began")["isError"]:
        pass
    second = mcp.send(tool_call("shell", {"command": "pwd; echo opened >gate"}))
    results = {answer["id"]: answer["result"] for answer in (mcp.receive(), mcp.receive())}
    assert text_of(results[slow["id"]]) == "opened\n"
    assert text_of(results[second["id"]]) == "/workspace/sub\n"
    assert "second bash" in note_of(results[second["id"]])


def test_code_keeps_its_variables_and_returns_charts(mcp):
    assert text_of(mcp.call("run_code", code="n = 6; print('set')")) == "set\n"
    assert text_of(mcp.call("run_code", code="n * 7")) == "42\n"
    code = "from IPython.display import JSON; display(JSON({'n': n}))"
    assert text_of(mcp.call("run_code", code=code)) == '{"n": 6}\n'

    code = "import matplotlib.pyplot as p; p.plot([1, n]); p.savefig('chart.png'); print('drawn')"
    text, image = mcp.call("run_code", code=code)["content"]
    assert (text["text"], image["type"], image["mimeType"]) == ("drawn\n", "image", "image/png")
    assert base64.b64decode(image["data"], validate=True).startswith(b"\x89PNG")
    assert mcp.call("read_file", path="chart.png")["content"][1]["mimeType"] == "image/png"

    broken = mcp.call("run_code", code="1 / 0")
    assert "ZeroDivisionError" in text_of(broken)
    assert "the cause is in what you ran" in failure(broken)


def test_a_guest_cannot_flood_a_result_with_images(mcp):
    code = r"""
import base64
def show(content):
    display({"image/png": base64.b64encode(content).decode()}, raw=True)
show(b"<script>")
for _ in range(10):
    show(b"\x89PNG\r\n\x1a\n")
"""
    result = mcp.call("run_code", code=code)
    assert [block["type"] for block in result["content"]] == ["text", *["image"] * 8, "text"]
    assert "damaged: 3." in note_of(result)


def test_long_output_keeps_both_ends_and_says_how_to_read_the_rest(mcp):
    whole = "".join(f"{number}\n" for number in range(1, 12001))
    shown = shell(mcp, "seq 12000")
    head, gap, tail = re.split(r"(\[\.\.\. .* \.\.\.\]\n)", shown)
    assert len(shown) < 17000
    assert whole.startswith(head)
    assert whole.endswith("\n" + tail)
    assert f" {len(whole) - len(head) - len(tail)} bytes are left out" in gap

    path, offset = re.search(r"in (\S+): read on with read_file and offset (\d+)", gap).groups()
    page = {"next_offset": int(offset)}
    while "next_offset" in page:
        page = success(mcp.call("read_file", path=path, offset=page["next_offset"]))
        head += page["content"]
    assert head == whole


def test_files_are_written_edited_read_and_searched(mcp):
    success(mcp.call("write_file", path="src/ü.py", content="a = 1\nb = 1\n'$(c)'\n"))
    edit = {"path": "src/ü.py", "old_text": "1", "new_text": "2"}
    assert "The file is unchanged" in failure(mcp.call("edit_file", **edit))
    assert success(mcp.call("edit_file", **edit, all=True)) == {"replaced": 2}
    assert shell(mcp, "cat src/ü.py") == "a = 2\nb = 2\n'$(c)'\n"
    assert text_of(mcp.call("read_file", path="src/ü.py", offset=2, limit=1.0)) == "b = 2\n"
    assert "ends before line 9" in note_of(mcp.call("read_file", path="src/ü.py", offset=9))

    found = mcp.call("search_files", pattern="^B", glob="*.py", ignore_case=True, path=None)
    assert text_of(found) == "/workspace/src/ü.py:2:b = 2\n"
    assert text_of(mcp.call("search_files")) == "/workspace/src\n/workspace/src/ü.py\n"
    shell(mcp, "seq 300 >many")
    assert not success(mcp.call("search_files", pattern=".", path="many"))["complete"]


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("shell", {}, "command is required"),
        ("shell", {"cmd": "true"}, "it takes only command, timeout_seconds, background"),
        ("shell", {"command": "true", "timeout_seconds": "5"}, "a whole number"),
        ("read_file", {"path": "missing"}, "starts at /workspace"),
        ("read_file", {"path": "/tmp"}, "list the folder with search_files"),
        ("read_file", {"path": "/bin/true"}, "neither text nor an image"),
        ("write_file", {"path": "/etc/passwd", "content": ""}, "Use another path"),
        ("write_file", {"path": "folder/", "content": ""}, "must name a file"),
        ("search_files", {"pattern": "("}, "malformed"),
        ("expose_port", {"port": 65536}, "from 1 to 65535"),
        ("query_source", {"source": "a", "path": "/a HTTP/1.0\r\nB: c"}, "percent-encoded"),
        ("checkpoint", {"name": "../other"}, "letters, digits"),
        ("restore", {}, "there is no checkpoint"),
    ],
)
def test_a_wrong_call_says_what_to_correct(session, tool, arguments, said):
    message = failure(session.call(tool, **arguments))
    assert said in message
    assert "The mistake is in your call" in message


def test_a_huge_command_is_refused(session):
    assert "write_file" in failure(session.call("shell", command="x" * (2 << 20)))


def test_each_ending_says_who_is_at_fault_and_what_to_do(mcp):
    failed = mcp.call("shell", command="echo why; (exit 3)")
    assert (text_of(failed), failed["structuredContent"]["exit_code"]) == ("why\n", 3)
    assert re.search("code 3.*the cause is in what you ran", failure(failed))

    slow = mcp.call("shell", command="sleep infinity", timeout_seconds=1)
    assert slow["structuredContent"]["status"] == "timed_out"
    assert re.search("timeout of 1s.*Your code was too slow.*timeout_seconds", failure(slow))

    assert "variables and functions are lost" in note_of(mcp.call("shell", command="exit"))
    assert re.search("not at fault.*--grant", failure(mcp.call("query_source")))

    # The refusal is reported although the command as a whole succeeds.
    offline = mcp.call("shell", command="(: </dev/tcp/198.51.100.10/80) 2>&1 | head")
    assert re.search("--allow.*--network public.*not at fault.*ask the user", note_of(offline))
    assert note_of(mcp.call("shell", command="true")) == ""


@pytest.mark.slow
def test_running_out_of_memory_names_the_option(mcp):
    said = failure(mcp.call("shell", command="tail /dev/zero"))
    assert re.search("--memory.*Your code needed more.*ask the user", said)
