"""E2B's code interpreter, as its protocol and its newest SDKs see it."""

import http.client
import json
from contextlib import ExitStack, closing, contextmanager

import e2b_front
import pytest
from host import TIMEOUT, output

INTERPRETER_PORT = 49999
TRAFFIC_HEADER = "E2B-Traffic-Access-Token"
# It says that it runs, and then never ends by itself.
ENDLESS = "import signal; print('running'); signal.pause()"


class Interpreter:
    """Speaks the protocol itself, which is faster than to start an SDK."""

    def __init__(self, sandbox):
        self.sandbox, self.id = sandbox, sandbox["sandboxID"]
        self.headers = e2b_front.routing(sandbox, INTERPRETER_PORT)

    def request(self, method, path, body=None):
        return e2b_front.request(method, path, body, self.headers)

    def events(self, code, **members):
        reply = self.request("POST", "/execute", {"code": code, **members})
        assert reply.status == 200, reply.data
        events = [json.loads(line) for line in reply.data.decode("ascii").splitlines()]
        assert events[-1] == {"type": "end_of_execution"}
        # Any cell may be silent for long enough, on a slow host.
        return [event for event in events if event["type"] != "keepalive"]

    def only(self, kind, code, **members):
        events = self.events(code, **members)
        found = [event for event in events if event["type"] == kind]
        assert len(found) == 1, events
        return found[0]

    def text(self, code, **members):
        return self.only("result", code, **members)["text"]

    def contexts(self):
        return self.request("GET", "/contexts").json

    @contextmanager
    def streaming(self, code, **members):
        """Yields the reply once its head has come, and hangs up at the end."""
        connection = http.client.HTTPConnection(e2b_front.HOST, e2b_front.PORT, timeout=TIMEOUT)
        with closing(connection):
            connection.request(
                "POST", "/execute", json.dumps({"code": code, **members}), self.headers
            )
            with connection.getresponse() as reply:
                assert reply.status == 200, reply.read()
                yield reply


def next_event(reply, kind):
    return next(event for event in map(json.loads, reply) if event["type"] == kind)


@pytest.fixture(scope="module")
def interpreter(e2b):
    with e2b.sandbox("python", envVars={"OF_SANDBOX": "kept"}) as sandbox:
        yield Interpreter(sandbox)


@pytest.mark.client("e2b")
def test_the_sdk_gets_rich_results(e2b, interpreter):
    program = r"""
        import os
        from e2b_code_interpreter import Sandbox
        from e2b_code_interpreter.charts import BarChart

        box = Sandbox.connect(os.environ["SANDBOX"], request_timeout=300)
        cell = box.run_code('''
            import matplotlib.pyplot as plt, pandas as pd
            print("a\\u2028b")
            display(pd.DataFrame({"n": range(1200)}), {"sum": 0.1 + 0.2})
            plt.figure(figsize=(1, 1)); plt.barh(["a"], [5]); plt.xlabel("Mass (kg)"); plt.show()
            "last"
        ''')
        table, mapping, figure, last = cell.results
        assert (cell.logs.stdout, cell.text, cell.error) == (["a\u2028b\n"], "last", None)
        assert (table.data, mapping.json) == ({"n": list(range(1200))}, {"sum": 0.1 + 0.2})
        assert (figure.formats(), type(figure.chart)) == (["text", "png", "chart"], BarChart)
        (bar,) = figure.chart.elements
        assert (bar.label, bar.value, figure.chart.y_unit) == ("a", 5, "kg")

        failed = box.run_code("1 / 0")
        assert (failed.error.name, failed.error.value) == ("ZeroDivisionError", "division by zero")
        assert failed.execution_count == cell.execution_count + 1

        context = box.create_code_context(cwd="/root", language="bash")
        assert box.run_code("pwd", context=context).logs.stdout == ["/root\n"]
        assert box.list_code_contexts()[-1] == context
        box.restart_code_context(context)
        box.remove_code_context(context)
        assert context not in box.list_code_contexts()
    """
    e2b.python(program, SANDBOX=interpreter.id)


@pytest.mark.client("e2b-js")
def test_the_javascript_sdk_runs_cells(e2b, interpreter):
    program = r"""
        import assert from "node:assert/strict";
        import { Sandbox } from "@e2b/code-interpreter";

        const box = await Sandbox.connect(process.env.SANDBOX, { requestTimeoutMs: 300_000 });
        const cell = await box.runCode("import os; print('é' * 100_000); [os.environ['A']]", {
          envs: { A: "1" },
          timeoutMs: 300_000,
        });
        assert.equal(cell.logs.stdout.join(""), "é".repeat(100_000) + "\n");
        assert.deepEqual([cell.text, cell.results[0].json], ["['1']", ["1"]]);
        assert.equal((await box.runCode("missing")).error.name, "NameError");

        const context = await box.createCodeContext({ language: "bash" });
        assert.deepEqual((await box.listCodeContexts()).at(-1), context);
        const endless = box.runCode("kept=1; sleep 1h", { context, timeoutMs: 500 });
        await assert.rejects(endless, { name: "TimeoutError" });
        await box.restartCodeContext(context);
        const { logs } = await box.runCode("echo $PWD$kept", { context });
        assert.deepEqual(logs.stdout, ["/home/user\n"]);
        await box.removeCodeContext(context);
        await assert.rejects(box.runCode("true", { context }), /not found/);
        // After a refusal, the SDK leaves a timer of a minute behind.
        process.exit(0);
    """
    e2b.node(program, SANDBOX=interpreter.id)


def test_cells_run_as_root_at_home_with_their_own_variables(interpreter):
    look = (
        "import os; os.getuid(), os.getcwd(), os.environ['OF_SANDBOX'], os.environ['E2B_SANDBOX']"
    )
    assert (
        interpreter.text(look, env_vars={"OF_SANDBOX": "own"}) == "(0, '/home/user', 'own', 'true')"
    )
    interpreter.events("os.chdir('/tmp')")
    assert interpreter.text(look, language="Python") == "(0, '/tmp', 'kept', 'true')"
    interpreter.events("os.chdir('/home/user')", context_id="default")


def test_a_cell_finds_what_pip_has_installed_for_the_user(interpreter):
    install = """
        folder=$(HOME=/home/user python3 -m site --user-site)
        mkdir -p "$folder"; echo 'answer = 42' >"$folder/of_user.py"
    """
    interpreter.events(install, language="bash")
    assert interpreter.text("import of_user; of_user.answer") == "42"


def test_a_hang_up_interrupts_the_cell_and_keeps_the_variables(interpreter):
    with ExitStack() as later:
        with interpreter.streaming("survivor = 7; " + ENDLESS) as running:
            next_event(running, "stdout")
            # The reply to a cell that waits for its turn begins at once.
            waiting = later.enter_context(interpreter.streaming("survivor"))
        assert next_event(waiting, "result")["text"] == "7"


def test_a_restart_of_the_front_keeps_the_contexts_and_frees_a_busy_one(interpreter):
    context = interpreter.request("POST", "/contexts", {"language": "sh", "cwd": "/tmp"}).json
    interpreter.events("kept=yes", context_id=context["id"])
    with interpreter.streaming("kept = 'too'; " + ENDLESS) as running:
        next_event(running, "stdout")
        output("systemctl", "restart", "sbx-e2b.service")
        assert interpreter.text("kept") == "too"
    assert interpreter.contexts()[-1] == context
    assert interpreter.only("stdout", "echo $kept", context_id=context["id"])["text"] == "yes\n"
    assert interpreter.request("DELETE", f"/contexts/{context['id']}").status == 200


def test_contexts_need_a_token_of_their_own_sandbox(e2b, interpreter):
    def status(method, path, tokens):
        headers = {**interpreter.headers, **tokens}
        if "X-Access-Token" not in tokens:
            del headers["X-Access-Token"]
        return e2b_front.request(method, path, {"code": "1"}, headers).status

    default = interpreter.contexts()[0]["id"]
    interpreter.events("untouched = 1")
    routes = [
        ("POST", "/execute"),
        ("GET", "/contexts"),
        ("POST", "/contexts"),
        ("POST", f"/contexts/{default}/restart"),
        ("DELETE", f"/contexts/{default}"),
    ]
    with e2b.sandbox("python") as other:
        wrong_tokens = [
            {},
            {TRAFFIC_HEADER: ""},
            {TRAFFIC_HEADER: other["trafficAccessToken"]},
            {"X-Access-Token": other["envdAccessToken"]},
        ]
        assert {status(*route, tokens) for route in routes for tokens in wrong_tokens} == {401}
    traffic = {TRAFFIC_HEADER: interpreter.sandbox["trafficAccessToken"]}
    assert (status("GET", "/contexts", traffic), status("POST", "/execute", traffic)) == (200, 401)
    assert interpreter.text("untouched") == "1"


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/execute", {}, 400, "code is required"),
        ("/execute", {"code": "", "env_vars": {"A=B": "1"}}, 400, "A=B"),
        ("/execute", {"code": "", "env_vars": {"A": 1}}, 400, "env_vars"),
        ("/execute", {"code": "", "context_id": "x", "language": "js"}, 400, "Only one"),
        ("/execute", {"code": "", "context_id": "e2b-none"}, 404, "not found"),
        ("/execute", {"code": "", "language": "../r"}, 400, "not a name"),
        ("/execute", {"code": "", "language": "r"}, 400, "Jupyter kernel"),
        ("/contexts", {"language": "js"}, 400, "needs node"),
        ("/contexts", {"language": "bash", "cwd": "nowhere"}, 400, "/home/user/nowhere"),
        ("/contexts/default-bash/restart", None, 404, "not found"),
    ],
)
def test_a_bad_request_is_explained_and_leaves_no_context(interpreter, path, body, status, words):
    before = interpreter.contexts()
    reply = interpreter.request("POST", path, body)
    assert (reply.status, words in reply.json["message"]) == (status, True), reply.data
    assert interpreter.contexts() == before


def test_output_beyond_what_the_host_keeps_arrives_whole(interpreter):
    events = interpreter.events("print('漢' * 1_000_000)")
    printed = "".join(event["text"] for event in events if event["type"] == "stdout")
    assert (len(printed), set(printed)) == (1_000_001, {"漢", "\n"})


def test_a_forged_result_cannot_inflate_the_reply_or_add_an_event(interpreter):
    code = """
    table = {'columns': list(range(20_000)), 'data': [[0]] * 20_000}
    bars = {'type': 'bar', 'label': 'x' * 1_000_000, 'bars': [0] * 1000}
    display({
        'text/plain': '"}\\n{"type": "error"}\\u2028',
        'application/vnd.sbx.table+json': table,
        'application/vnd.sbx.chart+json': {'axes': [{'series': [bars]}]},
    }, raw=True)
    """
    result, *others = interpreter.events(code)
    assert (len(result["data"]), len(result["chart"]["elements"])) == (20_000, 1000)
    assert len(json.dumps(result)) < 1_000_000
    assert [event["type"] for event in others] == ["number_of_executions", "end_of_execution"]


def test_an_ending_that_the_code_did_not_choose_is_explained(interpreter):
    assert interpreter.only("error", "exit(3)")["name"] == "SystemExit"
    error = interpreter.only("error", "kill -KILL $$", language="bash")
    assert (error["name"], "variables are lost" in error["value"]) == ("ContextRestarting", True)

    with interpreter.streaming("echo running; sleep 1h", language="bash") as running:
        next_event(running, "stdout")
        interpreter.request("POST", "/contexts/e2b-default-bash/restart")
        assert next_event(running, "error")["name"] == "ExecutionAborted"
        assert next_event(running, "end_of_execution")


@pytest.mark.slow
def test_a_pause_interrupts_the_cell_and_a_kill_cuts_its_stream(e2b):
    with e2b.sandbox("python") as sandbox:
        interpreter, path = Interpreter(sandbox), f"/sandboxes/{sandbox['sandboxID']}"
        for method, action in (("POST", "/pause"), ("DELETE", "")):
            with interpreter.streaming("kept = 1; " + ENDLESS) as running:
                next_event(running, "keepalive")
                e2b.expect(204, method, path + action)
                with pytest.raises((ConnectionResetError, http.client.IncompleteRead)):
                    running.read()
            assert interpreter.request("GET", "/contexts").status == 502
            if action:
                e2b.expect(201, "POST", f"/v2{path}/connect", {"timeout": 3600})
                assert interpreter.text("import os; kept, os.getuid()") == "(1, 0)"


@pytest.mark.slow
def test_a_running_cell_is_interrupted_in_a_fork_alone(e2b, interpreter):
    interpreter.events("import os; gate = '/tmp/fork-gate'; os.mkfifo(gate)")
    with interpreter.streaming("print('running'); open(gate).read(); 'went on'") as running:
        next_event(running, "stdout")
        (forked,) = e2b.expect(201, "POST", f"/sandboxes/{interpreter.id}/fork", {"timeout": 3600})
        copy = Interpreter(forked["sandbox"])
        try:
            assert copy.text("gate, os.environ['E2B_SANDBOX_ID']") == repr(
                ("/tmp/fork-gate", copy.id)
            )
        finally:
            e2b.call("DELETE", f"/sandboxes/{copy.id}")
        interpreter.events(": >/tmp/fork-gate", language="bash")
        assert next_event(running, "result")["text"] == "went on"


@pytest.mark.slow
def test_running_out_of_memory_is_named(e2b):
    with e2b.sandbox("python") as sandbox:
        code = "hoard = []\nwhile True: hoard.append(b'x' * (32 << 20))"
        error = Interpreter(sandbox).only("error", code)
    assert (error["name"], "out of memory" in error["value"]) == ("ContextRestarting", True)


@pytest.mark.slow
@pytest.mark.image("dev")
def test_javascript_runs_where_the_image_has_node(e2b_sandbox):
    interpreter = Interpreter(e2b_sandbox)
    interpreter.events("const folder = await Promise.resolve(process.cwd())", language="js")
    assert interpreter.text("folder", language="javascript") == "/home/user"
    assert interpreter.text("process.env.A", language="js", env_vars={"A": "1"}) == "1"
