"""sbxctl image build with a Dockerfile, on the real builder. Each build takes a while."""

import json
import os
import re
import signal

import pytest
import world as worlds
from archives import entry, layout, tar
from building import (
    build,
    built,
    caches,
    folder_of,
    make_tiny_root,
    remove_all_of,
    stored_by,
    write_files,
)
from host import finish, output, read_until, run, sbxctl, sbxctl_json, spawned

pytestmark = pytest.mark.image("builder")

SECRET, ARGUMENT = "secret-" + "f00d" * 6, "argument-" + "beef" * 6
DOCKERFILE = """\
ARG BASE=missing
FROM $BASE AS first
ARG WORD
RUN --mount=type=secret,id=token <<END
read -r token </run/secrets/token
echo "$WORD ${#token} $FROM_BASE" >/made
cat /proc/sys/kernel/random/uuid >/unique
END

FROM $BASE
COPY --link --from=FIRST /made /unique /
COPY --chown=7:8 . /workspace/app
ENV GREETING="hello, wörld"
WORKDIR /workspace/app
USER 7:8
"""


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    root = make_tiny_root(tmp_path_factory.mktemp("tiny") / "root")
    output("sbxctl", "image", "import", "--env", "FROM_BASE=inherited", root, "tiny")
    yield root
    output("sbxctl", "image", "remove", "tiny")


@pytest.fixture(autouse=True)
def owners(users):
    yield
    remove_all_of("alice", "bob")


def inside(image, script, *options):
    return output("sbxctl", "run", "--image", image, *options, "sh", "-c", script, user="alice")


def is_stored(text):
    """Searches the bytes of every file that alice keeps, and so also the free blocks of disks."""
    files = [path for path in folder_of("alice").rglob("*") if path.is_file()]
    return any(text.encode() in block for path in files for block in data_blocks(path))


def data_blocks(path):
    with open(path, "rb", buffering=0) as file:
        end = 0
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError:
                return
            end = file.seek(start, os.SEEK_HOLE)
            file.seek(start)
            yield file.read(end - start)


def test_a_real_dockerfile_builds_and_then_comes_from_the_cache(tiny, folder):
    ignored = "ignored-" + "cafe" * 6
    write_files(
        folder,
        {
            "Dockerfile": DOCKERFILE,
            ".dockerignore": "private\n!private/keep\n**/*.key\nDockerfile\n.*\n",
            "main.c": "",
            "private/keep": "",
            "private/other": ignored,
            "deep/host.key": ignored,
        },
    )
    options = ("--build-arg", "BASE=tiny", "--build-arg", f"WORD={ARGUMENT}")
    options += ("--secret", "id=token,env=TOKEN")
    environment = os.environ | {"TOKEN": SECRET}

    first = built(folder, "app", *options, env=environment)
    script = 'cat /made /unique; echo "$PWD $GREETING" * */*; stat -L -c %u:%g main.c /proc/self'
    made, unique, *rest = inside("app", script).splitlines()
    assert made == f"{ARGUMENT} {len(SECRET)} inherited"
    assert rest == ["/workspace/app hello, wörld deep main.c private private/keep", "7:8", "7:8"]
    assert len(caches("alice")) == 1
    assert (is_stored(ARGUMENT), is_stored(SECRET), is_stored(ignored)) == (True, False, False)

    again = built(folder, "app", *options, env=environment)
    assert (again["unchanged"], again["id"], "STEP" in again["log"]) == (True, first["id"], False)

    (folder / "Dockerfile").write_text(DOCKERFILE.replace("USER 7:8", "USER root"))
    assert not built(folder, "app", *options, env=environment)["unchanged"]
    assert inside("app", "cat /unique; stat -L -c %u /proc/self") == f"{unique}\n0\n"
    assert len(caches("alice")) == 1


@pytest.fixture
def registry(world, tiny, folder):
    """Serves the image team/base:1 on the lab's internet, with TLS and the login me:secret."""
    hashed = output("perl", "-e", "print crypt('secret', '$2b$04$' . '.' x 22)")
    settings = {
        "version": "0.1",
        "log": {"accesslog": {"disabled": True}},
        "storage": {"inmemory": {}},
        "http": {
            "addr": f"{worlds.SHARED}:5000",
            "tls": {"certificate": str(world.certificate), "key": str(world.folder / "key.pem")},
        },
        "auth": {"htpasswd": {"realm": "lab", "path": str(folder / "htpasswd")}},
    }
    logins = {"auths": {"good.test:5000": {"auth": "bWU6c2VjcmV0"}}}
    files = {"htpasswd": f"me:{hashed}\n", "registry.yml": json.dumps(settings)}
    files |= {"logins.json": json.dumps(logins), "ca.pem": world.certificate.read_text()}
    write_files(folder, files)
    programs = [path for path in tiny.rglob("*") if path.is_file()]
    layer = tar(*(entry(str(path.relative_to(tiny)), path.read_bytes()) for path in programs))
    image = layout(folder / "layout", layer, Env=["PATH=/bin", "FROM_BASE=pulled"])

    serve = worlds.inside("wan", "docker-registry", "serve", folder / "registry.yml")
    with spawned(*serve) as server:
        read_until(server.stderr, b"listening on")
        push = ("--dest-creds", "me:secret", "--dest-tls-verify=false", f"oci:{image}")
        output("skopeo", "copy", *push, "docker://good.test:5000/team/base:1")
        yield ("--authfile", folder / "logins.json", "--registry-ca", folder / "ca.pem")


def test_a_registry_is_reached_only_if_allowed_and_a_failed_step_gives_its_line(registry, folder):
    text = "FROM good.test:5000/team/base:1 AS first\n\n# A comment.\n"
    text += "RUN echo $FROM_BASE; \\\n exit 3\n"
    write_files(folder, {"context/Dockerfile": text + "FROM first\nENV A=b\n"})

    failed = build(folder / "context", "app", *registry, "--allow", "good.test:5000")
    assert (failed["rc"], failed["reason"], failed["line"]) == (125, "build_failed", 4), failed
    assert "\npulled\n" in failed["output"] and "FROM good" not in failed["output"]
    assert re.fullmatch("the build failed at line 4: .*exit status 3", failed["message"])

    (cache,) = caches("alice")

    refused = build(folder / "context", "app", *registry)
    assert (refused["reason"], refused["line"]) == ("build_failed", 1), refused
    assert "--network public" in refused["message"]
    assert (stored_by("alice"), sbxctl_json("list", user="alice")) == ([f"{cache}.snapshot"], [])


@pytest.mark.slow
def test_the_steps_before_a_failed_one_are_cached(tiny, folder):
    first = "FROM tiny\nRUN echo first' 'step\n"
    write_files(folder, {"Dockerfile": first + "RUN exit 1\n"})
    failed = build(folder, "app")
    assert (failed["line"], "first step" in failed["log"]) == (3, True), failed

    write_files(folder, {"Dockerfile": first + "RUN echo second' 'step\n"})
    log = built(folder, "app")["log"]
    assert ("first step" in log, "second step" in log, len(caches("alice"))) == (False, True, 1)


@pytest.mark.slow
def test_a_pulled_image_keeps_no_login(registry, folder):
    write_files(folder, {"context/Dockerfile": "FROM good.test:5000/team/base:1\n"})
    built(folder / "context", "app", *registry, "--allow", "good.test:5000")
    assert inside("app", "echo $FROM_BASE") == "pulled\n"
    assert (is_stored("good.test:5000/team/base"), is_stored("bWU6c2VjcmV0")) == (True, False)


@pytest.mark.slow
def test_an_own_image_is_a_base_for_its_owner_alone(tiny, folder):
    first = "FROM tiny AS wanted\nCOPY <<END /workspace/note\nfirst\nEND\nENV A=b\nUSER user\n"
    write_files(folder, {"Dockerfile": first + "FROM tiny\nRUN exit 1\n"})
    built(folder, "parent:v1", "--target", "wanted")

    (folder / "Dockerfile").write_text("FROM parent:v1\nRUN cat /workspace/note >/tmp/$A\n")
    built(folder, "child", "--start-command", "echo up >/tmp/up", "--ready-command", "cat /tmp/up")
    assert inside("child", "cat /tmp/b /tmp/up; stat -c %u /tmp/b") == "first\nup\n1000\n"
    assert build(folder, "child", user="bob")["line"] == 1


@pytest.mark.slow
def test_an_image_from_a_recipe_is_a_base(folder):
    write_files(folder, {"Dockerfile": "FROM base\nRUN dpkg -l bash\nUSER nobody\n"})
    built(folder, "app")
    assert inside("app", "id -un; stat -c %a /usr/bin/su") == "nobody\n4755\n"


@pytest.mark.slow
def test_an_interrupt_in_a_step_leaves_nothing(tiny, folder):
    write_files(folder, {"Dockerfile": "FROM tiny\nRUN echo under' 'way; while :; do :; done\n"})
    command = ("sbxctl", "image", "build", "--json", "--context", folder, "app")
    with spawned(*command, user="alice") as process:
        read_until(process.stderr, b"under way\n")
        process.send_signal(signal.SIGINT)
        assert finish(process)["rc"] == 130
    assert (stored_by("alice"), sbxctl_json("list", user="alice")) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("FROM tiny\nUSER ghost\n", "'ghost', who is not in its /etc/passwd"),
        ("FROM tiny\nCOPY missing /\n", "at line 2"),
        ("FROM tiny\n\nFETCH a\n", "at line 3"),
        ("FROM tiny\nRUN cat /dev/zero >/full\n", "No space left"),
    ],
)
def test_a_mistake_is_explained(tiny, text, cause):
    options = ("--quiet", "--disk", "200M", "--file", "-", "app")
    result = sbxctl("image", "build", *options, user="alice", input=text)
    assert (result.returncode, cause in result.stderr) == (125, True), result.stderr
    assert run("sbxctl", "run", "--image", "app", "true", user="alice").returncode == 125
