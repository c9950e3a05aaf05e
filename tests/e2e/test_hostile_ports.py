"""An agent that misbehaves on a connection to a port. See test_hostile.py."""

import socket

import pytest
from host import TIMEOUT, read_until
from hostile import (
    ENDLESS,
    OUT,
    SUCCEED,
    TUNNEL,
    Frame,
    data,
    fields,
    frame,
    number,
    wait_for,
    write,
)
from ports import CONNECTIONS_MAX, forwarded, read_to_end
from test_hostile import FORGERY, arm, cause_of_end, hostile_agent  # noqa: F401

ACCEPT, END, CLOSE = (frame(kind, stream=OUT) for kind in (Frame.OPEN, Frame.EOF, Frame.CLOSE))
BREACHES = {
    "a flood past the window": write(ACCEPT),
    "data before the connection": write(data(b"x")),
    "accepted twice": write(ACCEPT, ACCEPT),
    "data after the end": write(ACCEPT, END, data(b"x")),
    "credit for nothing": write(ACCEPT, frame(Frame.CREDIT, number(1), stream=OUT)),
    "closed twice": write(ACCEPT, CLOSE, CLOSE),
    "a connection that nobody asked for": write(frame(Frame.OPEN, channel=TUNNEL + 1, stream=OUT)),
    "beyond the table": write(frame(Frame.OPEN, channel=TUNNEL + CONNECTIONS_MAX, stream=OUT)),
}
USUAL = ("a flood past the window", "a connection that nobody asked for")
FLOOD = write(data(b"x" * 4096), count=ENDLESS)


def connect(process):
    return socket.create_connection(("127.0.0.1", process.port), TIMEOUT)


def test_an_agent_can_answer_and_refuse_but_not_word_the_refusal(create):
    """This is also the control: the steps that the breaches are made of work."""
    box = create()
    with forwarded(box) as process:
        refuse = fields(Frame.CLOSE, b"errno=99999", b"error=" + FORGERY, stream=OUT)
        arm(box, [SUCCEED, wait_for(Frame.OPEN), write(refuse), wait_for(Frame.CLOSE)])
        with pytest.raises(ConnectionResetError), connect(process) as connection:
            connection.recv(1)
        complaint = read_until(process.stderr, b"\n")
        assert b"cannot connect to port 3000" in complaint.lower() and b"forged" not in complaint

        answer = write(ACCEPT, data(b"said"), END)
        arm(
            box, [SUCCEED, wait_for(Frame.OPEN), answer, wait_for(Frame.EOF), wait_for(Frame.CLOSE)]
        )
        with connect(process) as connection:
            assert read_to_end(connection) == b"said"
        assert box.output("echo alive") == "alive\n"


@pytest.mark.parametrize(
    "breach",
    [pytest.param(name, marks=[] if name in USUAL else pytest.mark.slow) for name in BREACHES],
)
def test_a_breach_on_a_port_ends_that_sandbox_alone(create, shared_box, breach):
    box = create()
    arm(box, [SUCCEED, wait_for(Frame.OPEN), BREACHES[breach], *[FLOOD] * ("flood" in breach)])
    with forwarded(box) as process, socket.socket() as unread:
        unread.connect_ex(("127.0.0.1", process.port))
        assert "broke the protocol" in cause_of_end(box)
    assert shared_box.output("echo fine") == "fine\n"
