"""The files, programs and servers that the manual's examples name."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

from archives import entry, layout, tar
from building import make_tiny_root
from host import output, read_until, spawned
from mcp_client import tool_call
from sources import psql

SALES = "city,sold\nOslo,1.5\nLima,\n"
CHART = {"in/chart.py": "open('chart.png', 'w').write('drawn')", "in/sales.csv": SALES}
PASSWORD = "for-the-examples"
REGISTRY = "127.0.0.1:5000"
# It starts the MCP server that its arguments name, and has it run $MODEL_RUNS in the sandbox.
MCP_CLIENT = f"""#!/usr/bin/python3
import json, os, subprocess, sys
call = json.loads({json.dumps(tool_call("shell", {}))!r})
call["params"]["arguments"]["command"] = os.environ["MODEL_RUNS"]
with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
    server.stdin.write(json.dumps(call).encode() + b"\\n")
    server.stdin.flush()
    print(json.loads(server.stdout.readline())["result"]["content"][0]["text"])
sys.exit(server.returncode)
"""


def script(text):
    return f"#!/bin/sh\n{text}\n"


def build_context(folder, *steps, **programs):
    """Writes a Dockerfile for a tiny image, in which each of `programs` is a shell script."""
    folder.mkdir(exist_ok=True)
    root = make_tiny_root(folder / "root")
    for name, text in programs.items():
        (root / "bin" / name).write_text(script(text))
        (root / "bin" / name).chmod(0o755)
    (folder / "Dockerfile").write_text("\n".join(["FROM scratch", "COPY root /", *steps, ""]))


def resolve(put, address, *names):
    put("/etc/hosts", Path("/etc/hosts").read_text() + f"{address} {' '.join(names)}\n")


def certify(name, certificate, key):
    """Writes a certificate for the name, which is its own authority."""
    output(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=lab"),
        *("-addext", f"subjectAltName=DNS:{name}", "-out", certificate, "-keyout", key),
    )


@contextmanager
def database_server(put, folder, role, database):
    """Runs PostgreSQL as db.example.org, with TLS and a new database. Yields its certificate."""
    certificate, key = folder / "server.pem", folder / "server.key"
    certify("db.example.org", certificate, key)
    output("chown", "postgres", key)
    resolve(put, "127.0.0.1", "db.example.org")
    (settings,) = Path("/etc/postgresql").glob("*/main/conf.d")
    put(settings / "tls.conf", f"ssl=on\nssl_cert_file='{certificate}'\nssl_key_file='{key}'\n")
    output("systemctl", "start", "postgresql")
    try:
        psql(f"DROP DATABASE IF EXISTS {database}; DROP ROLE IF EXISTS {role};", "postgres")
        psql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';", "postgres")
        psql(f"CREATE DATABASE {database} OWNER {role};", "postgres")
        yield certificate
    finally:
        output("systemctl", "stop", "postgresql")


def small_container(folder):
    """Writes an OCI layout whose image has cat and /etc/os-release."""
    paths = ["/bin/cat", *re.findall(r"/\S+", output("ldd", "/bin/cat"))]
    files = [entry(path[1:], Path(path).read_bytes()) for path in paths]
    release = entry("etc/os-release", b"ID=stand-in\n")
    return layout(folder / "layout", tar(*files, release), Env=["PATH=/bin"])


@contextmanager
def docker_hub(put, folder):
    """Has a registry on the loopback answer for alpine:3. Yields what replaces `docker save`."""
    image = small_container(folder)
    mirror = f'[[registry]]\nprefix="docker.io"\nlocation="{REGISTRY}"\ninsecure=true\n'
    put("/etc/containers/registries.conf.d/manual.conf", mirror)
    settings = {"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": REGISTRY}}
    settings["log"] = {"level": "info", "accesslog": {"disabled": True}}
    (folder / "registry.yml").write_text(json.dumps(settings))
    output("skopeo", "copy", f"oci:{image}", f"docker-archive:{folder}/saved.tar:app:latest")
    with spawned("docker-registry", "serve", folder / "registry.yml") as server:
        read_until(server.stderr, b"listening on")
        with spawned("grep", "-q", "never logged", stdin=server.stderr):
            target = f"docker://{REGISTRY}/library/alpine:3"
            output("skopeo", "copy", "--dest-tls-verify=false", f"oci:{image}", target)
            yield f"cat {folder}/saved.tar"
