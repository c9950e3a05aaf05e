"""Small file calls beside `exec -- true`, and the memory that a large transfer takes."""

import re
import sys
import time
from contextlib import closing
from pathlib import Path

from caller import Api
from host import MIB, main_pid, process_status, unit
from measure import SLOW, heading, milliseconds, rounds, row, target, timed

sys.path.append(str(Path(__file__).resolve().parents[2] / "sdk/python"))

import sbx


def duration(call, *arguments):
    begun = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - begun


def latency():
    heading("stat and a read of 1K through the Python SDK, and sbxctl exec -- true, in turn")
    key = Api.with_key("--max-rate", "100000").key["secret"]
    with sbx.Client(api_key=key) as client, client.create_sandbox(image="base") as box:
        box.write_file("small", bytes(1024))
        command = ("sbxctl", "exec", box.info["name"], "--", "true")
        samples = [
            (timed(*command), duration(box.stat, "small"), duration(box.read_file, "small"))
            for _ in rounds(200)
        ]
    executions, stats, reads = zip(*samples, strict=True)
    reference = milliseconds("sbxctl exec -- true", executions)
    for label, times in (("stat", stats), ("a read of 1K", reads)):
        target(f"{label}, over exec", 100 * milliseconds(label, times) / reference, "%", most=50)


def peak_kib(pid):
    return int(re.match(r"\d+", process_status(pid)["VmHWM"])[0])


def peaks_of_transfer(box, size):
    """Goes both ways on one connection. Gives the peaks of its process and the supervisor."""
    headers = {"Authorization": f"Bearer {box.api.key['secret']}"}
    route = f"{box.path}/files?path=large"
    with closing(box.api.connect()) as connection:
        block = b"x" * MIB
        length = {"Content-Length": str(size)}
        connection.request("PUT", route, (block for _ in range(size // MIB)), headers | length)
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        reply.read()

        begun = time.perf_counter()
        connection.request("GET", route, headers=headers)
        reply = connection.getresponse()
        received = len(reply.read(1))
        row(f"the first byte of {size // MIB}M", (time.perf_counter() - begun) * 1000, "ms")
        while piece := reply.read(MIB):
            received += len(piece)
        assert received == size

        api = main_pid("sbx-api.service")
        newest = Path(f"/proc/{api}/task/{api}/children").read_text().split()[-1]
        return peak_kib(newest), peak_kib(main_pid(unit(box.name)))


def memory():
    large = (128 if SLOW else 1024) * MIB
    heading(
        f"peak memory for a file of 10M and one of {large // MIB}M, up and down through the API"
    )
    box = Api.with_key("--max-rate", "100000").sandbox(image="base", disk_mib=2048)
    try:
        peaks = peaks_of_transfer(box, 10 * MIB), peaks_of_transfer(box, large)
    finally:
        box.api("DELETE", box.path)
    for label, small_peak, large_peak in zip(("the API", "the supervisor"), *peaks, strict=True):
        row(f"{label}, for 10M", small_peak / 1024, "MiB")
        target(f"{label}, large over small", large_peak / small_peak, "", most=1.1)
