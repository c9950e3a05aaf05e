"""Steps for tests/hostile/agent.c, and the bytes in them. Bytes are written as hexadecimal."""

import struct
from enum import IntEnum

AGENT = "/usr/local/lib/sbx-lab/hostile-agent"
OWN = "@"
WINDOW = 256 << 10
TUNNEL = 1 << 31
TUNNELS_MAX = 64
IN, OUT, ERR, REPORT = range(4)
STALL = "stall"
ENDLESS = 0

Frame = IntEnum(
    "Frame",
    "DATA CREDIT EOF QUIESCE MESSAGE RESIZE HELLO CLAIM DONE PING PONG START KILL EXIT CLOSE "
    "IDENTIFY WARM FREEZE THAW OPEN STARTED TRIM",
)
Record = IntEnum(
    "Record",
    "FILE SYMLINK DIRECTORY LEAVE SPECIAL UNREADABLE END "
    "BEGIN_FILE DATA HOLE END_FILE HARD_LINK TOO_LARGE",
)
# Flags in a record's mode.
UNSIZED, IN_PLACE = 1 << 16, 1 << 17


def write(*pieces, count=1):
    return f"write {count} {''.join(pieces)}"


def wait_for(kind):
    return f"await {kind}"


def number(value):
    return struct.pack("<I", value)


def header(kind, size, channel=OWN, stream=0, reserved=0):
    place = OWN if channel == OWN else number(channel).hex()
    return number(size).hex() + place + struct.pack("<BBH", kind, stream, reserved).hex()


def frame(kind, payload=b"", **place):
    return header(kind, len(payload), **place) + payload.hex()


def data(payload, stream=OUT):
    return frame(Frame.DATA, payload, stream=stream)


def fields(kind, *assignments, **place):
    return frame(kind, b"".join(each + b"\0" for each in assignments), **place)


def bulk(size, stream=OUT):
    return write(data(b"x" * (32 << 10), stream), count=size >> 15)


def open_tunnel(index):
    return frame(Frame.OPEN, channel=TUNNEL + index)


EXIT = fields(Frame.EXIT, b"code=0")
CLOSE = frame(Frame.CLOSE)
PONG = frame(Frame.PONG, channel=0)
SUCCEED = write(EXIT, CLOSE)
OPEN_ALL_TUNNELS = write(*map(open_tunnel, range(TUNNELS_MAX)))


def record(kind, name=b"", content=b"", size=None, name_size=None, mode=0o644):
    size = len(content) if size is None else size
    name_size = len(name) if name_size is None else name_size
    return struct.pack("=IIIIqQ", kind, name_size, mode, 0, 0, size) + name + content


def file(name, content=b"written", **lies):
    return record(Record.FILE, name, content, **lies)


def in_pieces(name, size, *pieces, code=0, **lies):
    """A file whose content is in DATA and HOLE records. A number stands for a hole."""
    records = [
        record(Record.HOLE, size=piece)
        if isinstance(piece, int)
        else record(Record.DATA, b"", piece)
        for piece in pieces
    ]
    begin = record(Record.BEGIN_FILE, name, size=size, **lies)
    return begin + b"".join(records) + record(Record.END_FILE, size=code)


def link(name, target):
    return record(Record.SYMLINK, name, target)


def directory(name, *entries):
    return record(Record.DIRECTORY, name) + b"".join(entries) + record(Record.LEAVE)


END = record(Record.END)


def then_send(*records):
    """Returns steps that report a success, and then answer the next copy with these records."""
    return SUCCEED, wait_for(Frame.START), write(data(b"".join(records)), EXIT, CLOSE)
