"""A text file as blocks of whole rows in UTF-8, so that memory follows the numbers kept."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

import charset_normalizer
import polars as pl

from infoloop.notices import DataError

HEAD_LINES = 1000
_BLOCK_BYTES = 2**24
_MAX_LINE_CHARACTERS = 2**17
_MAX_CELL_LINES = 50
# A quoted cell that its line does not close. A quote that stands alone is a ditto mark, and opens none.
_OPEN_CELL = r'(?m)(?:^|[,;\t|])"[^"\n,;\t|](?:[^"\n]|"")*\n'
_CELL_END = rf'(?:(?:[^"\n]|"")*+\n){{0,{_MAX_CELL_LINES}}}+(?:[^"\n]|"")*+"'
_BROKEN_ROW = re.compile(rf'{_OPEN_CELL}{_CELL_END}(?:[,;\t|](?:"{_CELL_END}|[^\n,;\t|]*))*+$')


def as_utf8(stream: IO[bytes]) -> IO[bytes]:
    """The stream itself or, if it has another encoding or ends its lines in carriage returns, a copy."""
    sample = stream.read(2**16).rstrip(bytes(range(128, 256)))  # ends on a whole character
    stream.seek(0)
    match = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None or "\0" in str(match):
        raise DataError("unreadable_file", "the file is not text, nor in a binary format that infoloop reads")
    if match.encoding == "utf_8" and sample.count(b"\r") <= 2 * sample.count(b"\n"):
        stream.seek(3 * match.bom)
        return stream
    text = io.TextIOWrapper(stream, match.encoding, errors="replace")
    copy = io.BytesIO()
    while part := text.read(_BLOCK_BYTES):
        copy.write(part.encode())
    text.detach()
    copy.seek(0)
    return copy


def blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """The first block holds `HEAD_LINES` lines, and each row of any block is on one line."""
    block = b"".join(itertools.islice(iter(lambda: _line(stream), b""), HEAD_LINES)).removeprefix(b"\xef\xbb\xbf")
    while block:
        if b'"' in block:
            rest: list[bytes] = []
            quotes = block.count(b'"')
            while quotes % 2 and len(rest) < _MAX_CELL_LINES:
                rest.append(_line(stream))
                quotes += rest[-1].count(b'"')
            block = _with_whole_rows(b"".join([block, *rest]))
        yield block
        # Finding the end of the last line first spares a copy of the block.
        start = stream.tell()
        size = stream.seek(_BLOCK_BYTES, io.SEEK_CUR) - start + len(_line(stream))
        stream.seek(start)
        block = stream.read(size)


def decoded(block: bytes) -> str:
    """With line feeds between its lines."""
    return io.TextIOWrapper(io.BytesIO(block), "utf-8", errors="replace").read()


def _line(stream: IO[bytes]) -> bytes:
    if len(line := stream.readline(_MAX_LINE_CHARACTERS)) == _MAX_LINE_CHARACTERS:
        raise DataError("too_large", f"a line has over {_MAX_LINE_CHARACTERS:,} characters; save one sample to a line")
    return line


def _with_whole_rows(block: bytes) -> bytes:
    """Line breaks inside quoted cells become spaces. Empty lines after the row keep the others' numbers true."""

    def joined(row: re.Match[str]) -> str:
        return re.sub(r" *\n\s*", " ", row[0]) + "\n" * row[0].count("\n")

    text = decoded(block)
    return _BROKEN_ROW.sub(joined, text).encode() if pl.Series([text]).str.contains(_OPEN_CELL).item() else block
