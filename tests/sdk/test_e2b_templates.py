"""Templates through sbx-e2b: names, uploads, and builds on the real builder."""

import os
from pathlib import Path

import pytest
from e2b_front import URL, request
from e2b_templates import IMAGE, REGISTRY, Build, registry
from host import await_end, await_record, output, sbxctl_json

HASH = "ab" * 32
LOGIN = {"type": "registry", "username": "me", "password": "secret"}
PULL = {"fromImage": IMAGE, "fromImageRegistry": LOGIN}
STATE = Path("/var/lib/sbx/api")


def upload_link(account, name=HASH):
    link = account.expect(201, "GET", f"/templates/any/files/{name}")
    return link["present"], link["url"].removeprefix(URL)


def test_an_upload_url_is_the_proof_for_one_key_and_one_file(new_e2b_account):
    account, other = new_e2b_account("--build"), new_e2b_account("--build")
    present, path = upload_link(account)
    assert not present
    for old, new in (
        (HASH, "cd" * 32),
        (account.key_id, other.key_id),
        ("expires=", "expires=9"),
        ("signature=", "unused="),
    ):
        assert request("PUT", path.replace(old, new), b"forged").status == 401
    assert (upload_link(account)[0], upload_link(other)[0]) == (False, False)

    output("systemctl", "restart", "sbx-e2b.service")
    assert request("PUT", path, b"files").status == 200
    assert (upload_link(account)[0], upload_link(other)[0]) == (True, False)
    copy = {"type": "COPY", "args": ["a", "b"], "filesHash": HASH}
    refusal = Build(other, "app").start(copy, fromImage="debian")
    assert (refusal.status, "not been uploaded" in refusal.json["message"]) == (400, True)

    _, path = upload_link(other)
    output("sbxctl", "key", "revoke", other.key_id)
    assert request("PUT", path, b"files").status == 401
    assert account.call("GET", "/templates/any/files/..%2Fapi.db").status == 400


def test_uploads_count_against_the_quota_until_they_expire(new_e2b_account):
    account = new_e2b_account("--build", "--max-storage", "1M")
    first, second = (upload_link(account, name)[1] for name in ("first", "second"))
    data = bytes(600 << 10)
    assert [request("PUT", path, data).status for path in (first, first)] == [200, 200]
    refusal = request("PUT", second, data)
    assert (refusal.status, refusal.json["error_code"]) == (429, "quota")
    assert not upload_link(account, "second")[0]

    (stored,) = STATE.glob("uploads/*/first")
    os.utime(stored, (0, 0))
    assert request("PUT", second, data).status == 200
    assert not upload_link(account, "first")[0]


def test_a_build_is_refused_with_its_reason(e2b, new_e2b_account):
    assert e2b.call("POST", "/v3/templates", {"name": "app"}).status == 403
    assert e2b.call("GET", f"/templates/app/files/{HASH}").status == 403
    account = new_e2b_account("--build", "--max-memory", "512M")
    for members, cause in (
        ({"name": "a b"}, "invalid template name"),
        ({"tags": ["app:"]}, "invalid tag"),
        ({"memoryMB": 1024}, "memoryMB: is above this key's ceiling"),
    ):
        refusal = account.expect(400, "POST", "/v3/templates", {"name": "app"} | members)
        assert cause in refusal["message"]

    build = Build(account, "App:v1", tags=["stable"])
    assert (build.reply["templateID"], build.reply["tags"]) == ("app", ["stable", "v1"])
    for members, status, cause in (
        ({"fromTemplate": "absent"}, 404, "template 'absent' not found"),
        ({"fromImage": "debian\nRUN id"}, 400, "not the name of an image"),
        ({"fromImage": "debian", "fromImageRegistry": {"type": "aws"}}, 400, "get-login-password"),
        ({"fromImage": "debian", "startCmd": "x" * 40000}, 400, "32K"),
    ):
        refusal = build.start(**members)
        assert (refusal.status, cause in refusal.json["message"]) == (status, True), refusal
    assert build.status()["status"] == "waiting"
    assert e2b.call("GET", f"{build.path}/status").status == 404
    assert account.call("GET", "/templates/aliases/app").status == 404


def test_the_admin_maps_templates_to_images(e2b):
    def exists(name):
        return e2b.call("GET", f"/templates/aliases/{name}").status == 200

    assert (exists("python"), exists("desktop")) == (True, False)
    settings = Path("/etc/sbx/sbx.conf.d/50-templates.conf")
    settings.write_text("[Host]\nE2BTemplates=desktop=base\nE2BTemplates=gpu=absent\n")
    try:
        with e2b.sandbox("desktop") as sandbox:
            assert sandbox["templateID"] == "desktop"
        refusal = e2b.expect(404, "POST", "/v2/sandboxes", {"templateID": "gpu"})
        assert "the image absent" in refusal["message"]
    finally:
        settings.unlink()


@pytest.fixture(scope="module")
def builds(new_e2b_account, tmp_path_factory):
    """An account that can pull IMAGE. Its templates are removed at the end."""
    account = new_e2b_account("--build", "--allow", REGISTRY)
    with registry(tmp_path_factory.mktemp("registry")):
        yield account
    for name in ("dev", "child", "broken", "long", "js"):
        account.call("DELETE", f"/templates/{name}")


BUILD_AND_USE = r"""
import os
from e2b import Sandbox, Template, wait_for_file

text = "it's \"$(id)\" `id` \\ é\nFROM scratch"
template = (
    Template(file_context_path=os.environ["CONTEXT"])
    .from_image(os.environ["IMAGE"], username="me", password="secret")
    .set_envs({"TEXT": text, "PLACE": "/srv/$FROM_BASE"})
    .copy("src/*", "$PLACE/my app", mode=0o750)
    .set_workdir("$PLACE/my app")
    .run_cmd('printf %s "$TEXT" >text; touch ~/mine && echo "ran as $USER"')
    .set_start_cmd('echo "$PLACE $RANDOM$RANDOM" >up; sleep 9999', wait_for_file("up"))
)
log = []
built = Template.build(
    template, "dev:v1", tags=["latest"], cpu_count=1, memory_mb=512, on_build_logs=log.append
)
messages = [entry.message for entry in log]
assert messages.count("ran as user") == 1, messages
assert any(message.startswith("[4] RUN printf") for message in messages), messages

tags = lambda: {(each.tag, each.build_id) for each in Template.get_tags("dev")}
assert tags() == {("v1", built.build_id), ("latest", built.build_id)}
assert Template.assign_tags("dev:v1", "default").build_id == built.build_id
Template.remove_tags("dev", ["latest", "v1"])
assert tags() == {("default", built.build_id)}

script = 'echo "$(id -un) $PWD [$TEXT]"; stat -c "%n %U %a %F" . link sub/note; cat up text'
said = []
for name in ("dev", f"dev:{built.build_id}"):
    with Sandbox.create(name, timeout=3600, request_timeout=300) as sandbox:
        assert sandbox.get_info().memory_mb == 512
        said.append(sandbox.commands.run(script).stdout)
# The same number shows that both are clones of the guest that was saved with its server up.
assert said[0] == said[1]
lines = said[0].split("\n", 5)
assert lines[:4] == [
    "user /srv/pulled/my app []",
    ". user 755 directory",
    "link user 777 symbolic link",
    "sub/note user 750 regular file",
], lines
assert lines[4].startswith("/srv/pulled ") and lines[5] == text, lines

# The tenant's template "dev" must not hide the host's image that "base" stands for.
with Sandbox.create(timeout=3600, request_timeout=300) as sandbox:
    assert sandbox.commands.run("echo x$FROM_BASE").stdout == "x\n"
"""


@pytest.mark.client("e2b")
@pytest.mark.image("builder", "dev")
def test_a_template_is_built_tagged_used_and_removed(builds, e2b, tmp_path):
    (tmp_path / "src/sub").mkdir(parents=True)
    (tmp_path / "src/sub/note").write_text("note")
    (tmp_path / "src/link").symlink_to("/etc/absent")
    builds.python(BUILD_AND_USE, CONTEXT=str(tmp_path), IMAGE=IMAGE)

    # The title of a step is the control: it is stored, and the registry's login is not.
    stored = b"".join(path.read_bytes() for path in STATE.glob("*.db*"))
    assert (b"RUN printf" in stored, b"bWU6c2VjcmV0" in stored) == (True, False)

    assert e2b.call("GET", "/templates/dev/tags").status == 404
    assert e2b.call("DELETE", "/templates/dev").status == 404
    builds.expect(204, "DELETE", "/templates/dev")
    builds.expect(404, "GET", "/templates/dev/tags")


def finished(account, name, *steps, **members):
    build = Build(account, name)
    reply = build.start(*steps, **members)
    assert reply.status == 202, reply.data
    return build.wait(), build.log()


@pytest.mark.slow
@pytest.mark.image("builder")
def test_a_failure_names_its_step_and_the_earlier_ones_are_cached(builds):
    first = ("RUN", "for n in {1..150}; do echo line $n; done")
    status, log = finished(builds, "broken", first, ("RUN", "echo oops; exit 3"), **PULL)
    assert [each for each in log if each.startswith("line ")] == [
        f"line {n + 1}" for n in range(150)
    ]
    reason = status["reason"]
    assert reason["message"].startswith("failed to run command 'echo oops; exit 3': exit status 3")
    assert (reason["step"], reason["logEntries"][1]["message"]) == ("2", "oops")

    status, log = finished(builds, "broken", first, ("RUN", "id", "ghost"), **PULL)
    assert "invalid username: 'ghost'" in status["reason"]["message"]
    assert "line 1" not in log

    forced = {"type": "RUN", "args": first[1:], "force": True}
    status, log = finished(builds, "broken", forced, startCmd="exit 4", readyCmd="false", **PULL)
    assert (status["reason"]["step"], "line 1" in log) == ("finalize", True)

    status, _ = finished(builds, "broken", fromImage=IMAGE, force=True)
    assert (status["reason"]["step"], "authentication" in status["reason"]["message"]) == (
        "base",
        True,
    )
    builds.expect(404, "GET", "/templates/aliases/broken")


@pytest.mark.slow
@pytest.mark.client("e2b-js", "e2b-old")
@pytest.mark.image("builder")
def test_a_template_inherits_from_another(builds):
    parent = """
        import { Template, waitForFile } from "e2b";
        const template = Template()
            .fromImage(process.env.IMAGE, { username: "me", password: "secret" })
            .setEnvs({ WORD: "parent" })
            .setUser("app")
            .setStartCmd("echo $WORD >/tmp/up", waitForFile("/tmp/up"));
        await Template.build(template, "js", { cpuCount: 1 });
    """
    builds.node(parent, IMAGE=IMAGE)
    child = """
        from e2b import Sandbox, Template
        template = Template().from_template("js").run_cmd("echo $WORD >word")
        Template.build(template, "child", cpu_count=1)
        with Sandbox.create("child", timeout=3600, request_timeout=300) as sandbox:
            print(sandbox.commands.run("echo $(id -un) $PWD $(cat word /tmp/up)").stdout, end="")
    """
    assert builds.python(child, client="e2b-old") == "app /home/app parent parent\n"


@pytest.mark.slow
@pytest.mark.image("builder")
def test_a_restart_of_the_front_fails_a_build_and_ends_its_builder(builds):
    build = Build(builds, "long")
    assert build.start(("RUN", "sleep 9999"), **PULL).status == 202
    assert build.start(**PULL).status == 400
    await_record(build.since, "--grep", "started: /run/sbx-build/build$")
    assert build.status()["status"] == "building"
    assert builds.call("DELETE", "/templates/long").status == 409
    assert builds.expect(200, "GET", "/v2/sandboxes") == []
    (builder,) = sbxctl_json("list", "--label", "sbx.build=long")

    output("systemctl", "restart", "sbx-e2b.service")
    assert "was restarted" in build.status()["reason"]["message"]
    await_end(builder["name"])
