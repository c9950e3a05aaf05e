"""How much of a copy out of a sandbox may be under way, for a client that returns no credit."""

import json
import select
import socket
from contextlib import ExitStack

from host import MIB, TIMEOUT
from hostile import WINDOW, Frame
from test_link_features import HEADER


def begin_copy(box, stack, path):
    request = json.dumps({"version": 1, "request": "send", "path": path, "name": ""}).encode()
    control = stack.enter_context(socket.socket(socket.AF_UNIX))
    control.settimeout(TIMEOUT)
    control.connect(f"/run/sbx/jobs/{box.name}.job/control")
    control.sendall(HEADER.pack(len(request), 0, Frame.MESSAGE, 0, 0) + request)
    return control


def receive(control, size):
    content = b""
    while len(content) < size:
        piece = control.recv(size - len(content))
        assert piece
        content += piece
    return content


def take_data(control, wanted):
    while wanted > 0:
        size, _, kind, _, _ = HEADER.unpack(receive(control, HEADER.size))
        receive(control, size)
        if kind == Frame.DATA:
            wanted -= size
    assert wanted == 0


def test_four_copies_have_a_wide_window_and_hold_up_nothing(box):
    box.output("head -c 3M /dev/zero >large")
    with ExitStack() as stack:
        copies = []
        for window in (MIB, MIB, MIB, MIB, WINDOW):
            copies.append(begin_copy(box, stack, "/workspace/large"))
            take_data(copies[-1], window)
        # The link keeps its order, so any further data would have come before this answer.
        assert box.output("echo alive") == "alive\n"
        assert select.select(copies, [], [], 0)[0] == []

        credit = HEADER.pack(4, 0, Frame.CREDIT, 1, 0) + WINDOW.to_bytes(4, "little")
        for copy in (copies[0], copies[-1]):
            copy.sendall(credit)
            take_data(copy, WINDOW)
