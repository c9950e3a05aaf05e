"""Cells of bash, of JavaScript, and of a Jupyter kernel."""

import base64
import json

import pytest
from host import ending, output


class Cells:
    def __init__(self, box, language, *options):
        self.box = box
        self.options = ("--language", language, *options)

    def run(self, code, *options):
        return self.box.eval(code, *self.options, *options)

    def ok(self, code, *options):
        answer = self.run(code, *options)
        assert answer["rc"] == 0, answer
        return answer

    def value(self, code, *options):
        return self.ok(code, *options)["value"]

    def stdout(self, code, *options):
        return self.ok(code, *options)["stdout"]

    def interrupt(self, code):
        answer = self.run(code, "--timeout", "2s")
        assert (answer["status"], answer["variables_kept"]) == ("timed_out", True), answer
        return answer


@pytest.mark.smoke
def test_bash_keeps_its_state_through_failures_and_interrupts(create):
    bash = Cells(create("-e", "A=sandbox"), "bash", "--context", "work")
    bash.ok("cd /tmp; x=kept; f() { echo $x $PWD $A; }; sleep 1000 & job=$!")
    assert bash.stdout("f", "-e", "A=call") == "kept /tmp call\n"
    assert bash.stdout("cat <<END\n$(f)\nEND") == "kept /tmp sandbox\n"

    answer = bash.run("echo out; echo err >&2; (exit 3)")
    assert (answer["stdout"], answer["stderr"], answer["rc"]) == ("out\n", "err\n", 3)
    assert (answer["execution_count"], answer["traceback"]) == (4, None)
    assert bash.run("if then")["rc"] == 2
    assert bash.interrupt("sleep 1000; echo too far")["stdout"] == ""
    assert bash.stdout("kill -0 $job && f") == "kept /tmp sandbox\n"
    assert len(bash.stdout("head -c 300000 /dev/zero | tr '\\0' x #" + "y" * 3_000_000)) == 300_000

    answer = bash.run("echo last; exit 5")
    assert (answer["stdout"], answer["rc"], answer["variables_kept"]) == ("last\n", 5, False)
    assert bash.stdout("echo ${x-gone}") == "gone\n"


def test_a_language_that_the_image_lacks_is_explained(create):
    box = create()
    for language, needed in (("javascript", "needs node"), ("r", "Jupyter kernel")):
        answer = Cells(box, language).run("1")
        assert ending(answer)[1:] == ("not_found", 127)
        assert needed in answer["message"]


def check_javascript(js):
    assert js.value("const x = 1; class A {}; x + 1") == "2"
    answer = js.ok("const x = await Promise.resolve(5); class A {}; console.log('out'); ({ x })")
    assert (answer["stdout"], answer["value"]) == ("out\n", "{ x: 5 }")
    assert answer["outputs"] == [{"text/plain": "{ x: 5 }", "application/json": {"x": 5}}]

    js.ok("import fs from 'fs'; fs.writeFileSync('m.mjs', 'export const y = 7')")
    assert js.value("const { y } = await import('./m.mjs'); y + require('os').EOL.length") == "8"

    js.ok("\nfunction fail() { throw new TypeError('no') }")
    error = js.run("await 0;\n\nfail()")["traceback"]
    assert (error["type"], error["message"]) == ("TypeError", "no")
    assert [(f["file"], f["line"]) for f in error["frames"]] == [("<cell-6>", 3), ("<cell-5>", 2)]
    assert "at fail (<cell-5>:2" in error["text"] and "/run/sbx" not in error["text"]

    js.interrupt("await new Promise((go) => setTimeout(go)); for (;;);")
    assert js.value("x") == "5"


@pytest.mark.image("dev")
def test_javascript_behaves_as_a_notebook_does(create):
    check_javascript(Cells(create("--image", "dev"), "javascript"))


@pytest.mark.slow
@pytest.mark.image("torch")
def test_javascript_does_so_on_debian_13s_node(create):
    check_javascript(Cells(create("--image", "torch"), "js"))


@pytest.mark.slow
@pytest.mark.image("dev")
def test_javascript_survives_what_cells_do_to_it(create):
    js = Cells(create("--image", "dev"), "javascript")
    js.ok("let kept = 1; const crypto = require('crypto'); const path = 'mine'")
    for code in (
        "for (;;);",
        "for (;;) await 0",
        "await new Promise(() => {})",
        "await new Promise(() => setTimeout(() => { for (;;); }))",
        "require('child_process').execSync('sleep 1000')",
    ):
        js.interrupt(code)
        assert js.value("kept") == "1", code

    assert js.run("process.exit(3)")["rc"] == 3
    assert js.run("1;\nlet = = 2")["traceback"]["frames"][0]["line"] == 2
    assert js.run("throw 5")["traceback"]["message"] == "5"
    assert js.run("Promise.reject(new Error('late')); 1")["traceback"]["message"] == "late"
    assert js.value("async function main() { await 0; return 2n }; main()") == "2n"
    assert js.value("new Date(0).getHours()", "-e", "TZ=UTC-9") == "9"
    assert js.value("process.env.TZ") is None
    inherit = "void require('child_process').execSync('echo child', { stdio: 'inherit' })"
    assert js.stdout(inherit) == "child\n"
    assert len(js.stdout("console.log('x'.repeat(500000))")) == 500_001

    shown = js.ok(
        "display({ 'image/png': Buffer.from('png') }, { raw: true }); display([NaN]); ['\\ud800']"
    )["outputs"]
    assert shown[0] == {"image/png": base64.b64encode(b"png").decode()}
    assert [list(each) for each in shown[1:]] == [["text/plain"]] * 2
    answer = js.ok("for (let i = 0; i < 1100; i++) display(i); kept")
    assert (len(answer["outputs"]), answer["value"]) == (1000, "1")
    assert "left out" in answer["stderr"]

    answer = js.run("process.kill(process.pid, 'SIGKILL')")
    assert (answer["rc"], answer["variables_kept"]) == (137, False)
    assert js.value("typeof kept") == "'undefined'"


@pytest.mark.slow
@pytest.mark.image("dev")
def test_contexts_go_on_in_clones_with_their_own_numbers(create):
    parent = create("--image", "dev")

    def draw(box):
        return (
            Cells(box, "bash").stdout("echo $((++n)) $RANDOM.$RANDOM").split(),
            Cells(box, "js").stdout("var n; console.log(n = (n ?? 0) + 1, Math.random())").split(),
        )

    draw(parent)
    (clone,) = parent.fork()
    (identical,) = parent.fork(1, "--identical")
    assert clone.status()["not_reseeded"] == []
    own = draw(parent)
    assert draw(identical) == own
    for (count, number), (_, own_number) in zip(draw(clone), own, strict=True):
        assert count == "2" and number != own_number


@pytest.mark.slow
@pytest.mark.image("languages")
def test_r_runs_in_its_jupyter_kernel(create):
    box = create("--image", "languages")
    r = Cells(box, "R")
    answer = r.ok("x <- c(1, 2, 3); cat('out\\n'); message('err'); data.frame(x)")
    assert (answer["stdout"], answer["stderr"].strip()) == ("out\n", "err")
    assert "<table" in answer["outputs"][0]["text/html"]

    answer = r.ok("plot(x)")
    assert base64.b64decode(answer["outputs"][0]["image/png"]).startswith(b"\x89PNG")
    assert (len(answer["figures"]), answer["execution_count"]) == (1, 2)
    answer = r.run("stop('no good')")
    assert answer["rc"] == 1 and "no good" in answer["traceback"]["message"]

    where = "cat(sum(x), getwd(), Sys.getenv('A', 'unset'))"
    assert r.stdout(where, "--cwd", "/tmp", "-e", 'A="é\\') == '6 /tmp "é\\'
    r.interrupt("repeat {}")
    assert r.stdout(where) == "6 /workspace unset"

    (clone,) = box.fork()
    assert [process["name"] for process in clone.status()["not_reseeded"]] == ["R"]
    assert Cells(clone, "R").stdout("cat(sum(x))") == "6"
    output("sbxctl", "stop", clone.name)

    assert r.run("tools::pskill(Sys.getpid(), 9)")["variables_kept"] is False
    answer = Cells(box, "cobol").run("1")
    assert answer["rc"] == 127 and "ir (R)" in answer["stderr"]

    broken = {"argv": ["sh", "-c", "echo broken >&2"], "language": "x", "display_name": "x"}
    folder = "~/.local/share/jupyter/kernels/cobol"
    box.output(f"mkdir -p {folder}; cat >{folder}/kernel.json", input=json.dumps(broken))
    answer = Cells(box, "cobol").run("1")
    assert answer["rc"] == 1 and "broken\nthe kernel cobol did not start" in answer["stderr"]
