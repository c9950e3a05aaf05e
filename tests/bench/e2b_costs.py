"""What sbx-e2b costs: E2B's SDK beside sbx's own, and the front's memory under many streams."""

import json
import socket
import struct
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from host import TIMEOUT, main_pid, output, read_until
from measure import heading, milliseconds, rounds, row, target

sys.path.append(str(Path(__file__).resolve().parents[1] / "sdk"))

import e2b_front

PYTHON_SDK = Path(__file__).resolve().parents[2] / "sdk/python"
STREAMS = 100

# E2B's SDK runs every command in a login shell, so sbx's own is given the same work.
TIMING = """
    import json, os, time
    import e2b, sbx

    client = sbx.Client(api_key=os.environ["E2B_API_KEY"])
    COMMAND = ["/bin/bash", "-l", "-c", "true"]
    FRONTS = {
        "e2b": (e2b.Sandbox.create, lambda box: box.commands.run("true"), lambda box: box.kill()),
        "sbx": (
            lambda: client.create_sandbox(image="dev"),
            lambda box: box.run(COMMAND).check(),
            lambda box: box.stop(),
        ),
    }
    times = {name: {"first": [], "more": []} for name in FRONTS}
    for _ in range(int(os.environ["ROUNDS"]) + 1):
        for name, (create, run, stop) in FRONTS.items():
            begun = time.perf_counter()
            box = create()
            run(box)
            times[name]["first"].append(time.perf_counter() - begun)
            for _ in range(10):
                begun = time.perf_counter()
                run(box)
                times[name]["more"].append(time.perf_counter() - begun)
            stop(box)
    print(json.dumps(times))
"""


def new_account():
    output("systemctl", "start", "sbx-e2b.socket")
    return closing(e2b_front.Account("--max-rate", "100000", "--max-sandboxes", STREAMS))


def latency():
    heading("bash -l -c true in the image dev, through E2B's SDK and through sbx's, in turn")
    with new_account() as account:
        settings = {"ROUNDS": str(len(rounds(12))), "PYTHONPATH": str(PYTHON_SDK)}
        times = json.loads(account.python(TIMING, **settings))
    for step, label in (("first", "create to the first result"), ("more", "one more command")):
        # The first round makes the template, and loads the SDKs' code.
        theirs, ours = (milliseconds(f"{label}, {name}", times[name][step][1:]) for name in times)
        target(f"{label}, e2b over sbx", theirs / ours, "x", most=1.2)


def open_stream(sandbox):
    """Starts a command that waits, and returns its connection once the command has printed."""
    process = {"cmd": "/bin/sh", "args": ["-c", "echo started; exec sleep 3000"]}
    message = json.dumps({"process": process, "stdin": False}).encode()
    body = struct.pack(">BI", 0, len(message)) + message
    headers = e2b_front.routing(sandbox) | {
        "Host": e2b_front.HOST,
        "Content-Type": "application/connect+json",
        "Content-Length": len(body),
    }
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection = socket.create_connection((e2b_front.HOST, e2b_front.PORT), TIMEOUT)
    connection.sendall(f"POST /process.Process/Start HTTP/1.1\r\n{lines}\r\n".encode() + body)
    read_until(connection, b'"stdout"')
    return connection


def kibibytes(path, field):
    [line] = [line for line in path.read_text().splitlines() if line.startswith(f"{field}:")]
    return int(line.split()[1])


def memory_of_front():
    """The proportional set size of the front's processes, and their page tables, in MiB."""
    parent = main_pid("sbx-e2b.service")
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    folders = [Path("/proc", str(pid)) for pid in (parent, *children)]
    pages = sum(kibibytes(folder / "smaps_rollup", "Pss") for folder in folders)
    tables = sum(kibibytes(folder / "status", "VmPTE") for folder in folders)
    return pages / 1024, tables / 1024


def streams():
    heading(f"the memory of sbx-e2b while each of {STREAMS} sandboxes has a command's stream open")
    Path("/etc/sbx/sbx.conf.d/bench-e2b.conf").write_text("[Host]\nE2BTemplates=small=base\n")
    with new_account() as account, ExitStack() as connections:
        for _ in range(STREAMS):
            connections.enter_context(open_stream(account.create("small", memoryMB=128)))
        pages, tables = memory_of_front()
    row("the proportional set size of its processes", pages, "MiB")
    row("their page tables", tables, "MiB")
    target("both together", pages + tables, "MiB", most=100)
