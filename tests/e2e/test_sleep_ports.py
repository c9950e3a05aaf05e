"""Connections to a port keep a sandbox awake, and wake it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from host import events, output
from ports import ask, dial, forwarded, ping, start_server
from sleepers import DROWSY, SMALL, await_sleep


def test_connections_wake_a_sleeper_and_an_idle_forward_does_not(create):
    box = start_server(create(*DROWSY))
    with forwarded(box) as forward:
        await_sleep(box.name)
        starts = len(events(box.name, "started"))
        with ThreadPoolExecutor(50) as pool:
            answers = list(pool.map(lambda _: ask(forward.port, "address"), range(50)))
        assert answers == ["127.0.0.1"] * 50
        assert len(events(box.name, "started")) > starts

        # Starting a forward does not wake it either.
        invocation = await_sleep(box.name)["invocation"]
        with forwarded(box):
            assert box.status()["invocation"] == invocation


@pytest.mark.slow
def test_the_ttl_waits_for_a_young_connection(create):
    box = start_server(create(*SMALL, "--on-ttl", "pause"))
    with forwarded(box) as forward, dial(forward.port, "echo") as connection:
        ping(connection)
        output("sbxctl", "update", "--ttl", "0", box.name)
        # Without the wait, the pause would have reset the connection by the end of these.
        for _ in range(20):
            time.sleep(0.1)
            ping(connection)
    await_sleep(box.name)
