"""A sweep's CSV file, which is also its memory of what has been done.

A row is appended as each run ends, and counts only if its last cell is whole. A run is known by
the name in its first cell, which no spreadsheet takes for a number or a date. So the file may be
sorted, annotated and saved again between sittings: it is put back in our own dialect, with
everything that was added, before more rows follow.
"""

import csv
import io
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import FormatError, listing
from ..formats.spreadsheet import SEPARATORS
from ..formats.tokens import decode, excerpt
from ..system.files import FilePath, naming, replacing
from .columns import COLUMNS, FORMAT, Row, from_cell, to_cell
from .trial import Outcome, Trace

_RUN = re.compile(r"r[0-9a-f]{16}", re.IGNORECASE)
_ROW_START = re.compile(rb"r[0-9a-f]{0,16}$|r[0-9a-f]{16},")
_HEAD_LINES = 50  # the header is looked for in these


class _Line(NamedTuple):
    row: Row | None  #: None for a line that someone added, such as a total
    cells: list[str]  #: in the order of our columns, and then the added ones


class ResultsFile:
    """What the file at ``path`` holds, if it is there."""

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path)
        self._titles: list[list[str]] = []
        self._header = list(COLUMNS)
        self._lines: list[_Line] = []
        with naming(self.path, "cannot read"):
            if self.path.exists() and not self.path.is_file():
                raise FormatError("it is not an ordinary file")
            self._data = self.path.read_bytes() if self.path.exists() else b""
            if not _as_csv([self._header]).startswith(self._data):
                self._parse(decode(_without_torn_line(self._data)).split("\n"))

    def rows(self) -> dict[str, Row]:
        """The finished runs by name, in the file's order."""
        return {line.row["run"]: line.row for line in self._lines if line.row}

    def traces(self) -> dict[str, Trace]:
        """What the figures need, by run. A line that was cut short only leaves its run out of a figure."""
        traces: dict[str, Trace] = {}
        path = beside(self.path, "traces.jsonl")
        with naming(path, "cannot read"):
            lines = path.read_bytes().splitlines() if path.is_file() else []
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):
                if (entry := json.loads(line))["format"] == FORMAT:
                    traces[entry["run"]] = {
                        key: [*map(float, xs)] for key, xs in dict(entry["trace"]).items()
                    }
        return traces

    def tidy(self, *, without: Collection[str]) -> None:
        """Make the file fit to append to, leaving out the runs that are to be done again."""
        kept = [line.cells for line in self._lines if not (line.row and line.row["run"] in without)]
        if (data := _as_csv([*self._titles, self._header, *kept])) != self._data:
            with replacing(self.path) as file:
                file.write(data)

    def append(self, outcome: Outcome) -> None:
        """Add a finished run. The row goes last, since it is what marks the run as done."""
        if outcome.trace:  # the line feed goes first, to cut off a line that was left unfinished
            entry = {"format": FORMAT, "run": outcome.row["run"], "trace": outcome.trace}
            _append(
                beside(self.path, "traces.jsonl"), b"\n" + json.dumps(entry, separators=(",", ":")).encode()
            )
        cells = [to_cell(outcome.row[column]) for column in COLUMNS]
        _append(self.path, _as_csv([cells + [""] * (len(self._header) - len(cells))]))

    def _parse(self, lines: list[str]) -> None:
        start, separator, header = _find_header(lines)
        names = [name.strip().casefold() for name in header]
        if missing := [column for column in COLUMNS if column not in names]:
            raise FormatError(f"its header lacks {listing(missing)}; restore that, or name another file")
        order = [names.index(column) for column in COLUMNS]
        order += [i for i in range(len(names)) if i not in order]
        self._header += [header[i] for i in order[len(COLUMNS) :]]
        titles = [line for line in lines[:start] if not line.startswith("sep=")]  # the old separator
        self._titles = list(csv.reader(titles, delimiter=separator))
        body = (line + "\n" for line in lines[start + 1 :])
        reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            cells += [""] * (len(order) - len(cells))
            if line := _line([cells[i] for i in order] + cells[len(order) :], start + 1 + reader.line_num):
                self._lines.append(line)


def beside(path: FilePath, ending: str) -> Path:
    """The file that goes with a sweep's CSV: sweep.csv has sweep.``ending``."""
    return Path(path).with_name(f"{Path(path).name.removesuffix('.csv')}.{ending}")


@contextmanager
def open_results(path: FilePath) -> Iterator[ResultsFile]:
    """The ledger, for this process alone: two sweeps at once would each do, and write, the same runs."""
    import filelock

    if not isinstance(path, str | os.PathLike):
        raise FormatError(f"out must be the path of a CSV file, not {path!r:.60}")
    target = Path(os.path.realpath(path))
    with naming(Path(path), "cannot write"):
        if target.is_dir() or not target.parent.is_dir():
            raise FormatError("it is a folder" if target.is_dir() else "there is no such folder")
        lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), timeout=0)
        try:
            held = lock.acquire()
        except filelock.Timeout:
            raise FormatError("another sweep is writing to it") from None
    with held:
        yield ResultsFile(path)


def _without_torn_line(data: bytes) -> bytes:
    """Done on the bytes, since the tear may be inside a character or a quoted cell."""
    whole, line_feed, last = data.rpartition(b"\n")
    torn = line_feed and _ROW_START.match(last) and FORMAT.encode() not in last
    return whole if torn else data


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    for start, line in enumerate(lines[:_HEAD_LINES]):
        for separator in SEPARATORS:
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if {"run", "network"} <= {name.strip().casefold() for name in header}:
                return start, separator, header
    raise FormatError("it is not a sweep's CSV file; name another file")


def _line(cells: list[str], number: int) -> _Line | None:
    """None for a line that holds nothing worth keeping: an empty one, or the stump of a row."""
    ours = cells[: len(COLUMNS)]
    added = cells[len(COLUMNS) :]
    if not _RUN.fullmatch(ours[0].strip()):
        if ours[-1] == FORMAT:
            raise FormatError(
                f"line {number}: {excerpt(ours[0])} is not a run's name; restore it, or delete the row"
            )
        return _Line(None, cells) if "".join(cells).strip() else None
    if (version := ours[-1].strip().casefold()) != FORMAT:
        if FORMAT.startswith(version) and not "".join(added).strip():
            return None
        raise FormatError(f"line {number}: the format is {excerpt(version)}, but this version reads {FORMAT}")
    row = {}
    for column, cell in zip(COLUMNS, ours, strict=True):
        try:
            row[column] = from_cell(column, cell)
        except ValueError:
            raise FormatError(
                f"line {number}: {excerpt(cell)} is no value for {column}; save numbers without formatting"
            ) from None
    return _Line(row, [*map(to_cell, row.values()), *added])


def _as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _append(path: Path, data: bytes) -> None:
    with naming(path, "cannot write"), path.open("ab") as file:
        file.write(data)
