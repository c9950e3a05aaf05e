"""sbxctl image import: each kind of source, images unlike Debian, and hostile archives."""

import base64
import json
import os
import socket
import tarfile
from pathlib import Path

import pytest
from archives import directory, entry, hard_link, layout, null_device, symlink, tar
from host import CPU, MIB, Box, ending, output, read_until, run, sbxctl, sbxctl_json, spawned

IMAGES = Path("/var/lib/sbx/images")
IMAGE = "imported"
LOADER = f"/lib/ld-musl-{CPU}.so.1"
ENV = ["PATH=/opt/bin", "GREETING=hello, wörld"]


@pytest.fixture(autouse=True)
def the_store_is_left_clean():
    yield
    assert [path.name for path in IMAGES.glob(".store/.build-*")] == []
    sbxctl("image", "remove", IMAGE)


@pytest.fixture(scope="module")
def musl(tmp_path_factory):
    """Tar entries for a program and its C library, with no shell, /etc or mount points."""
    program = tmp_path_factory.mktemp("musl") / "probe"
    output("musl-gcc", "-o", program, Path(__file__).with_name("probe.c"))
    assert LOADER.encode() in program.read_bytes()
    return [
        entry("opt/bin/probe", program.read_bytes()),
        entry(LOADER[1:], Path(LOADER).read_bytes()),
    ]


@pytest.fixture
def container(folder, musl):
    accounts = entry("etc/passwd", b"root:x:0:0::/root:/bin/ash\napp:x:1000:1000::/app:/bin/ash")
    lower = tar(*musl, accounts, entry("removed"), directory("root", mode=0o700))
    upper = tar(entry(".wh.removed"), entry("added", uid=70000), symlink("etc/hosts", "/no/where"))
    return layout(folder / "layout", lower, upper, Env=[*ENV, "a.b=c"], WorkingDir="/root/app")


def attempt(source, *options, **more):
    return sbxctl("image", "import", *options, source, IMAGE, **more)


def imported(source, *options, **more):
    """Imports the source, which must succeed, and returns the image's manifest."""
    result = attempt(source, *options, **more)
    assert result.returncode == 0, result.stderr
    return json.loads((IMAGES / IMAGE / "manifest.json").read_text())


def refusal(source, *options, **more):
    result = attempt(source, *options, **more)
    assert result.returncode == 125, result
    return os.fsdecode(result.stderr).splitlines()[-1]


def probed(*arguments):
    return dict(line.split("=", 1) for line in output("sbxctl", *arguments).splitlines())


def booted(*command):
    return probed("run", "--cold", "--image", IMAGE, *command)


def contents(folder):
    """Extracts the imported image's files without booting it, and returns their folder."""
    copy = folder / os.urandom(4).hex()
    output("fsck.erofs", f"--extract={copy}", IMAGES / IMAGE / "root.erofs")
    return copy


def written(path, data):
    path.write_bytes(data)
    return path


@pytest.mark.smoke
def test_a_container_image_keeps_its_env_and_workdir(container, folder):
    assert "left out 1 of its variables" in attempt(container).stderr
    box = Box(output("sbxctl", "create", "--image", IMAGE).strip())
    seen = probed("exec", box.name, "probe", "/added", "/removed", ".")
    assert (seen["cwd"], seen["uid"], seen["GREETING"]) == ("/root/app", "1000", "hello, wörld")
    assert (seen["/added"], seen["."], seen.get("/removed")) == ("70000:100755", "1000:40755", None)
    seen = probed(
        "exec", "--cwd", "/opt", "--user", "app", "--env", "GREETING=mine", box.name, "probe"
    )
    assert (seen["cwd"], seen["HOME"], seen["GREETING"]) == ("/opt", "/app", "mine")
    assert ending(sbxctl_json("exec", box.name, "/bin/sh")) == ("failed", "not_found", 127)
    (clone,) = box.fork()
    assert probed("exec", clone.name, "probe")["cwd"] == "/root/app"

    for options, expected in {
        (): "/root/app",
        ("--cwd", "/opt"): "/opt",
        ("--workspace", container): "/workspace",
        ("--results", folder / "results"): "/workspace",
    }.items():
        assert probed("run", "--image", IMAGE, *options, "probe")["cwd"] == expected, options


def test_an_import_that_can_run_nothing_says_so(musl, folder):
    program, _ = musl
    context = [entry("Dockerfile", b"FROM base\n"), entry("start", b"#!/bin/sh\n")]
    for entries, warns, points_to_build in (
        (musl, False, False),
        ([program], True, False),  # It lacks its dynamic loader.
        (context, True, True),
    ):
        result = attempt(written(folder / "source", tar(*entries)))
        assert result.returncode == 0, result.stderr
        assert ("no program that a guest can run" in result.stderr) == warns
        assert ("image build --file" in result.stderr) == points_to_build


@pytest.mark.smoke
def test_a_tar_with_musl_and_no_shell_or_passwd_boots(musl, folder):
    odd = (entry("nåme", uid=7, mode=0o4711), hard_link("same", "nåme"), symlink("tmp", "gone"))
    imported(written(folder / "root.tar.xz", tar(*musl, *odd, compression="xz")), "--env", ENV[0])
    seen = booted("probe", "/nåme", "/same", "/tmp", "/home/user")
    assert (seen["account"], seen["HOME"], seen["cwd"]) == ("user", "/home/user", "/workspace")
    assert seen["/nåme"] == seen["/same"] == "7:104711"
    assert (seen["/tmp"], seen["/home/user"]) == ("0:41777", "1000:40755")


@pytest.mark.smoke
@pytest.mark.parametrize("kind", ["oci-archive", "docker-archive", "zstd", "pipe"])
def test_every_packaging_gives_the_same_image(container, folder, kind):
    path = folder / "packed"
    target = {"zstd": "oci", "pipe": "docker-archive"}.get(kind, kind)
    options = ("--dest-compress-format", "zstd") if kind == "zstd" else ()
    output("skopeo", "copy", *options, f"oci:{container}", f"{target}:{path}:app:v1")
    if kind == "pipe":
        manifest = imported("-", input=output("gzip", "-1", input=path.read_bytes()))
    elif kind == "zstd":
        assert any(b.read_bytes().startswith(b"\x28\xb5\x2f\xfd") for b in path.glob("blobs/*/*"))
        manifest = imported(f"oci:{path}:app:v1")
    else:
        manifest = imported(path)
    assert (manifest["environment"], manifest["working_directory"]) == (ENV, "/root/app")
    assert {"added", "removed"} & set(os.listdir(contents(folder))) == {"added"}


@pytest.fixture
def registry(folder, put):
    """Yields the address of a registry on the loopback, which needs the login me:secret."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    hashed = output("perl", "-e", "print crypt('secret', '$2b$04$' . '.' x 22)")
    logins = put(folder / "htpasswd", f"me:{hashed}\n")
    settings = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": address},
        "auth": {"htpasswd": {"realm": "lab", "path": str(logins)}},
    }
    put(
        "/etc/containers/registries.conf.d/lab.conf",
        f'[[registry]]\nlocation="{address}"\ninsecure=true\n',
    )
    with spawned(
        "docker-registry", "serve", put(folder / "registry.yml", json.dumps(settings))
    ) as server:
        read_until(server.stderr, b"listening on")
        yield address


@pytest.mark.smoke
def test_a_registry_is_asked_with_the_given_login(container, registry, folder, put):
    reference = f"{registry}/team/app:v1"
    output(
        "skopeo", "copy", "--dest-creds", "me:secret", f"oci:{container}", f"docker://{reference}"
    )
    assert "authentication required" in refusal(f"docker://{reference}")
    logins = {"auths": {registry: {"auth": base64.b64encode(b"me:secret").decode()}}}
    manifest = imported(reference, "--authfile", put(folder / "auth.json", json.dumps(logins)))
    assert manifest["environment"] == ENV
    assert (contents(folder) / "opt/bin/probe").exists()


@pytest.mark.quick
def test_a_folder_is_copied_and_left_as_it_was(folder, put):
    source = put(folder / "source/file", "text").parent
    (source / "link").symlink_to("/etc")
    os.mkfifo(source / "fifo")
    manifest = imported(source, "--cwd", "/srv", "--memory", "300M")
    assert (manifest["working_directory"], manifest["memory"]) == ("/srv", 300 * MIB)
    copy = contents(folder)
    assert ((copy / "file").read_text(), os.readlink(copy / "link")) == ("text", "/etc")
    assert not (copy / "fifo").exists()
    assert sorted(os.listdir(source)) == ["fifo", "file", "link"]


def test_a_bad_source_is_explained_and_the_old_image_stays(folder):
    good = tar(entry("file", os.urandom(20000)), compression="gz")
    imported(written(folder / "good", good))
    before = (IMAGES / IMAGE).resolve()
    for source, *options, cause in (
        (folder / "absent", "no such file"),
        (written(folder / "text", b"hello\n" * 200), "not a tar"),
        (written(folder / "cut", good[:10000]), "truncated"),
        (written(folder / "empty", tar()), "holds no files"),
        (layout(folder / "arm", tar(entry("a")), architecture="arm64"), "is for linux/arm64"),
        (f"oci:{folder}/arm:v2", "v2"),
        ("/var/lib", "the images are inside it"),
        (folder / "good", "--cwd", "/file", "cannot make its working directory /file"),
        (folder / "good", "--own-kernel", "holds 0 files boot/vmlinuz-*"),
        (folder / "good", "--kernel-from", "absent", "there is no image 'absent'"),
        (folder / "good", "--directory", folder / "none", "run 'sbxctl image build base'"),
        (folder / "good", "--pip", "rich", "import does not take --pip"),
    ):
        assert cause.lower() in refusal(source, *options).lower()
    assert (IMAGES / IMAGE).resolve() == before


@pytest.fixture
def kernel_tree(folder):
    """The base image's kernel, laid out as installed, with a word of `uname -v` changed."""
    base, tree = IMAGES / "base", folder / "tree"
    release = json.loads((base / "manifest.json").read_text())["kernel"]
    modules = tree / "lib/modules" / release
    modules.mkdir(parents=True)
    output("cpio", "-i", "-D", modules, "-F", base / "modules.cpio")
    index = (modules / "modules/index").read_text().splitlines()
    built_in = (f"kernel/{line[:-1]}.ko\n" for line in index if line.endswith(":"))
    (modules / "modules.builtin").write_text("".join(built_in))
    (tree / "boot").mkdir()
    marked = (base / "vmlinux").read_bytes().replace(b" Debian 6.", b" Marked 6.")
    (tree / f"boot/vmlinuz-{release}").write_bytes(marked)
    return tree


@pytest.mark.slow
@pytest.mark.smoke
def test_an_image_boots_its_own_kernel_and_is_a_kernel_source_only_when_asked(
    kernel_tree, musl, folder, put
):
    plain = written(folder / "plain", tar(*musl))
    control = (
        "Package: linux\nVersion: 1\nArchitecture: all\nMaintainer: sbx\nDescription: a kernel\n"
    )
    put(kernel_tree / "DEBIAN/control", control)
    output("dpkg-deb", "-Znone", "--build", kernel_tree, folder / "linux.deb")
    packaged = imported(plain, "--kernel", folder / "linux.deb")["files"]["vmlinux"]["crc32c"]

    output("tar", "-C", kernel_tree, "-xf", plain)
    assert imported(kernel_tree, "--own-kernel")["files"]["vmlinux"]["crc32c"] == packaged
    assert "Marked" in booted("/opt/bin/probe")["kernel"]
    assert imported(plain, "--kernel-from", IMAGE)["files"]["vmlinux"]["crc32c"] == packaged
    assert imported(plain)["files"]["vmlinux"]["crc32c"] != packaged


def escapes(outside):
    """Returns archives that each change outside/victim if they are unpacked without checks."""
    victim = outside / "victim"
    # With the folder in the image too, the write has somewhere to land.
    inside = directory(str(outside)[1:])
    return {
        "dots": [entry("../" * 12 + str(victim)[1:], b"changed")],
        "absolute": [entry(victim, b"changed")],
        "symlink": [inside, symlink("door", outside), entry("door/victim", b"changed")],
        "relative symlink": [inside, symlink("up", "../" * 12), entry(f"up{victim}", b"changed")],
        "hard link": [hard_link("twin", victim), entry("twin", b"changed")],
    }


@pytest.mark.parametrize("trick", escapes(Path("/")))
def test_an_archive_cannot_write_outside_the_image(folder, put, trick):
    victim = put(folder / "outside/victim", "intact")
    archive = written(folder / "hostile", tar(*escapes(victim.parent)[trick]))
    stamp = victim.stat().st_ctime_ns

    for source in (archive, layout(folder / "layers", archive.read_bytes())):
        if trick == "hard link":
            assert "twin" in refusal(source)
        elif trick == "dots" and source == archive:
            assert "'..'" in refusal(source)
        else:
            imported(source)
            assert (contents(folder) / victim.relative_to("/")).read_text() == "changed"
        assert (victim.read_text(), victim.stat().st_ctime_ns) == ("intact", stamp)

    (folder / "control").mkdir()
    with tarfile.open(archive) as careless:
        careless.extraction_filter = lambda member, _: member
        careless.extractall(folder / "control")
    assert victim.read_text() == "changed"


def test_device_nodes_do_not_reach_the_guest(musl, folder):
    archive = tar(*musl, null_device("opt/node"), entry("opt/fifo", type=tarfile.FIFOTYPE))
    imported(written(folder / "nodes", archive))
    assert os.listdir(contents(folder) / "opt") == ["bin"]
    imported(layout(folder / "layers", archive))
    seen = booted("/opt/bin/probe", "/opt/node", "/opt/fifo", "/dev/null")
    assert (seen.get("/opt/node"), seen.get("/opt/fifo"), seen["/dev/null"]) == (
        None,
        None,
        "0:20666",
    )


@pytest.mark.parametrize("kind", ["size", "count", "depth"])
def test_a_bomb_meets_its_limit(folder, kind):
    entries, cause = {
        "size": ([entry("zeroes", bytes(8 * MIB))], "limit of 4M"),
        "count": ([entry(number) for number in range(1100)], "limit of 4M"),
        "depth": ([entry("d/" * 300 + "file")], "limit of 128"),
    }[kind]
    archive = written(folder / "bomb", tar(*entries, compression="gz"))
    for source in (archive, layout(folder / "layers", tar(*entries))):
        assert cause in refusal(source, "--max-size", "4M")
    if kind != "depth":
        assert imported(archive, "--max-size", "9M")["name"] == IMAGE


@pytest.fixture
def take_over(put):
    """Replaces a tool with a script, which stands for code that an archive's exploit runs."""

    def replace(tool, script):
        path = put(f"/usr/local/bin/{tool}", f"#!/bin/bash\n{script}\n")
        path.chmod(0o755)
        return path

    return replace


@pytest.mark.smoke
def test_a_tool_that_is_taken_over_reaches_nothing(container, folder, put, take_over):
    secret = put(folder / "secret", "text")
    with socket.create_server(("127.0.0.1", 0)) as server:
        tries = {
            "read": f"cat {secret}",
            "write": f"touch {folder}/new",
            "store": f"test -w {IMAGES}",
            "programs": "touch -c /usr/local/bin/umoci",
            "device": "mknod node c 1 3 && echo >node",
            "run": "cp /usr/bin/true . && ./true",
            "network": f": <>/dev/tcp/127.0.0.1/{server.getsockname()[1]}",
            "processes": f"kill -0 {os.getpid()}",
            "parent": "ls /proc/1/root/",
            "settings": "test -e /proc/sys",
            "namespace": "unshare --user true",
        }
        script = "".join(f"({how}) &>/dev/null && did+=' {what}'\n" for what, how in tries.items())
        tool = take_over("umoci", f'{script}echo "did:$did."; exit 1')
        assert refusal(container).endswith("did:.")
        assert run(tool, cwd=folder).stdout == f"did: {' '.join(tries)}.\n"


def test_a_tool_that_is_taken_over_is_stopped_and_not_believed(container, folder, put, take_over):
    secret = put(folder / "secret", "text")
    secret.chmod(0o600)
    take_over("mkfs.erofs", f"ln -s {secret} version/root.erofs")
    assert "no regular file" in refusal(container)
    assert secret.stat().st_mode & 0o777 == 0o600

    take_over("umoci", "truncate -s 5M stray; exec sleep infinity")
    assert "limit of 4M" in refusal(container, "--max-size", "4M")


def test_a_build_checks_what_it_is_to_add_before_it_begins():
    for *options, cause in (
        ("--base", "absent", "there is no recipe 'absent'"),
        ("--base", "base", "--packages", "git,jq", "--packages: 'git,jq' is not a package name"),
        ("--base", "base", "--pip", "rich --pre", "--pip: '--pre' is not a requirement"),
        ("--base", "base", "--kernel", "./absent", "--kernel: cannot read ./absent"),
        ("--base", "base", "--own-kernel", "build does not take --own-kernel"),
    ):
        result = sbxctl("image", "build", *options, IMAGE)
        assert (result.returncode, cause in result.stderr) == (125, True), result
