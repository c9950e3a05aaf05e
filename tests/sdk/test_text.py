"""The Python SDK's readers of text and lines give the same answer however the output is split."""

import random

from sbx import Chunk
from sbx._text import LONGEST_LINE, LineReader, TextReader

PIECES = [b"a", b"\n", b"\r", b"\r\n", "é".encode(), "€".encode(), "😀".encode(), b"\xff", b"\xe2"]


def read(kind, chunks):
    reader = kind("stdout")
    texts = [text for chunk in chunks for text in reader.feed(chunk)]
    return [each.text for each in (*texts, *reader.finish())]


def chunk(data, dropped=0):
    return Chunk("stdout", data, 0, dropped)


def test_the_split_of_the_output_changes_nothing():
    generator = random.Random(13)
    for _ in range(2000):
        data = b"".join(generator.choices(PIECES, k=generator.randrange(12)))
        cuts = sorted(generator.choices(range(len(data) + 1), k=4))
        chunks = [chunk(data[a:b]) for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
        text = data.decode(errors="replace")
        assert "".join(read(TextReader, chunks)) == text

        *lines, last = text.replace("\r\n", "\n").split("\n")
        assert read(LineReader, chunks) == lines + [last] * bool(last)


def test_a_gap_ends_a_line_and_an_endless_line_comes_in_pieces():
    assert read(LineReader, [chunk(b"a\xc3"), chunk(b"\xa9b\n", 5)]) == ["a\ufffd", "\ufffdb"]
    endless = [chunk(b"x" * (LONGEST_LINE // 4))] * 9
    assert list(map(len, read(LineReader, endless))) == [LONGEST_LINE] * 2 + [LONGEST_LINE // 4]
