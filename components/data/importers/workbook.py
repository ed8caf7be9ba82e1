"""The cells of an xlsx workbook, as the spreadsheet shows them."""

import warnings
import zipfile
from contextlib import closing, suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import openpyxl
from xlfmt import format_value

from reelseek.components.data.cells import Formatted
from reelseek.components.data.text_files import check_size
from reelseek.components.errors import ReelseekError

# How these look depends on the reader's locale, or nobody chose them.
_UNCHOSEN_FORMATS = {"general", "@", "mm-dd-yy", "m/d/yy h:mm", "yyyy-mm-dd h:mm:ss"}


def read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """The rows of each visible sheet, by its title."""
    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        # Its warnings are about styles and validation rules, which do not matter here.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs record too small a size.
                    sheets[sheet.title] = [list(map(_shown, row)) for row in sheet.rows]
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise ReelseekError(
            f"{path} is not a readable workbook ({error}). Save it as .xlsx, without a password."
        ) from error
    return sheets


def _shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, bool) or not isinstance(value, int | float | date | time | timedelta):
        return value
    typed = _as_typed(value, cell.number_format)
    if not (isinstance(value, timedelta) or cell.number_format.lower() in _UNCHOSEN_FORMATS):
        with suppress(ValueError, ArithmeticError):
            if text := format_value(value, cell.number_format).strip():
                return Formatted(text, typed)
    return typed


def _as_typed(value: Any, number_format: str) -> Any:
    """Undoes a spreadsheet's reading of `1:30` as half past one."""
    if isinstance(value, time):
        value = datetime.combine(datetime.min, value) - datetime.min
    if not isinstance(value, timedelta):
        return value
    minutes, seconds = divmod(value.total_seconds(), 60)
    hours, minutes = divmod(int(minutes), 60)
    if "s" not in number_format.lower() or (hours >= 24 and not seconds):
        return f"{hours}:{minutes:02}"
    return f"{hours}:{minutes:02}:{'0' * (seconds < 10)}{seconds:g}"
