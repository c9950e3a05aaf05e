"""Turns the chunks of an execution's output into text, or into lines."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from ._result import Chunk

# The guest decides how long a line is, so a longer one is given in pieces.
LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Text:
    """A piece of output, or a line without its end. Bytes that are not UTF-8 become U+FFFD."""

    stream: Literal["stdout", "stderr"]
    text: str = field(repr=False)


class TextReader:
    """Reads one stream. It holds back the start of a character until the rest has arrived."""

    def __init__(self, stream: Literal["stdout", "stderr"]) -> None:
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def feed(self, chunk: Chunk) -> Iterator[Text]:
        # What came before a gap does not belong to what follows it.
        if chunk.dropped:
            yield from self.finish()
        yield from self._take(self._decoder.decode(chunk.data))

    def finish(self) -> Iterator[Text]:
        yield from self._take(self._decoder.decode(b"", final=True))

    def _take(self, text: str) -> Iterator[Text]:
        if text:
            yield Text(self._stream, text)


class LineReader(TextReader):
    """Also holds back a line until its end, which is LF or CR LF."""

    _unfinished = ""

    def finish(self) -> Iterator[Text]:
        yield from super().finish()
        if self._unfinished:
            yield Text(self._stream, self._unfinished)
        self._unfinished = ""

    def _take(self, text: str) -> Iterator[Text]:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            yield Text(self._stream, line.removesuffix("\r"))
        if len(self._unfinished) > LONGEST_LINE:
            yield Text(self._stream, self._unfinished[:LONGEST_LINE])
            self._unfinished = self._unfinished[LONGEST_LINE:]
