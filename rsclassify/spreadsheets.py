"""Tables as spreadsheets save them: any usual delimiter, decimal commas, and title or blank rows."""

import csv
import io
import math
import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rsclassify.errors import InputError
from rsclassify.legend import fold

_EITHER = r"[-+−]?[1-9]\d{0,2}([.,])\d{3}"  # 12,500 and 12.500 mean different things in different places


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]  # trimmed, and as many as the sheet has columns


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: tuple[Row, ...]  # the header, if there is one, comes first
    delimiter: str

    def where(self, row: Row) -> str:
        return f"{self.name}, line {row.line}"

    def column(self, *titles: str) -> int | None:
        """The column that is headed by the first of these titles that is there."""
        header = [heading_key(cell) for cell in self.rows[0].cells]
        return next((header.index(title) for title in titles if title in header), None)

    def number(self, row: Row, column: int) -> float:
        text = row.cells[column]
        if either := re.fullmatch(_EITHER, text):
            if len(self._decimal_marks) != 1:
                raise InputError(
                    f"{self.where(row)}: '{text}' may be a decimal or thousands. "
                    f"Write it as {text.replace(either[1], '')} or as {text}0."
                )
            text = text if either[1] in self._decimal_marks else text.replace(either[1], "")
        value = as_number(text)
        if value is None:
            raise InputError(f"{self.where(row)}: '{row.cells[column]}' is not a number. Write it as in 0.25.")
        return value

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """What the numbers that leave no doubt use. Failing those, commas between cells mean points in numbers."""
        cells = (cell for row in self.rows for cell in row.cells if not re.fullmatch(_EITHER, cell))
        marks = {found[2] for cell in cells if (found := re.fullmatch(r"\D?\d*(?:([.,])\d+)*(?!\1)([.,])\d+%?", cell))}
        grouped = any(re.fullmatch(_EITHER, cell) and "," in cell for row in self.rows for cell in row.cells)
        return marks or ({"."} if self.delimiter == "," and not grouped else set())


def heading_key(heading: str) -> str:
    """A column or field name without its case, spaces, punctuation and bracketed unit."""
    return re.sub(r"[\W_]", "", re.sub(r"[(\[].*", "", fold(heading)))


def as_number(text: str) -> float | None:
    """A finite number, written with a decimal point or comma, grouped digits or a per cent sign."""
    if not text:
        return None
    text = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", unicodedata.normalize("NFKC", text).strip().replace("−", "-"))
    if len(marks := re.findall("[.,]", text)) > 1:
        grouping = marks[0]
        if not re.fullmatch(rf"[+-]?\d{{1,3}}(\{grouping}\d{{3}})+([^\d{grouping}]\d+)?", text):
            return None
        text = text.replace(grouping, "")
    try:
        value = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        return None
    return value / (100 if text.endswith("%") else 1) if math.isfinite(value) else None


def read_sheet(path: str | os.PathLike[str], encoding: str | None = None, other_cure: str = "") -> Sheet:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A table is given by its path, not as a {type(path).__name__}. Save it as CSV.")
    name = os.fspath(path)
    try:
        text = Path(path).read_text(encoding or "utf-8-sig")
        delimiter, rows = max(((mark, _split(text, mark)) for mark in "\t;,|"), key=lambda split: _evenness(split[1]))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    except (UnicodeError, LookupError, csv.Error) as error:
        cure = f"Save it as 'CSV UTF-8' {other_cure}".strip()
        raise InputError(f"{name} is not a table in {encoding or 'UTF-8'} text. {cure}.") from error
    # A title or a remark fills one cell; a row of the table fills more.
    filled = [index for index, row in enumerate(rows) if sum(map(bool, row.cells)) > 1]
    if not filled:
        raise InputError(f"{name} holds no table. It needs two or more columns, parted by commas, semicolons or tabs.")
    rows = rows[filled[0] :]
    width = max(len(row.cells) for row in rows)
    used = [column for column in range(width) if any(row.cells[column : column + 1] > ("",) for row in rows)]
    padded = [Row(row.line, tuple(row.cells[c] if c < len(row.cells) else "" for c in used)) for row in rows]
    if overlong := [row for row in padded if any(row.cells[len(rows[0].cells) - used[0] :])]:
        raise InputError(
            f"{name}, line {overlong[0].line} has more cells than line {rows[0].line}. "
            "Put quotes around a value that holds the delimiter, and remove rows above the header."
        )
    return Sheet(name, (padded[0], *(row for row in padded[1:] if row.cells != padded[0].cells)), delimiter)


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [Row(reader.line_num, tuple(cell.strip() for cell in cells)) for cells in reader]
    return [row for row in rows if any(row.cells) and not _is_remark(row)]


def _is_remark(row: Row) -> bool:
    """Data can start with # too: a colour, a plot's number, or a spreadsheet's #N/A."""
    return bool(re.match(r"#+\s|sep=" if any(row.cells[1:]) else r"#.|sep=", row.cells[0]))


def _evenness(rows: list[Row]) -> int:
    """How many rows share one width above one: the most for the true delimiter."""
    return max(Counter(len(row.cells) for row in rows if len(row.cells) > 1).values(), default=0)
