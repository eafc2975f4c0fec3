"""The worksheet of a workbook that holds the table."""

import io
import re
import zipfile
from functools import reduce

import polars as pl

from borrow.errors import DataError, choices
from borrow.io.archives import DAMAGED
from borrow.io.headers import Sheet, header_row, sheet_of, top_rows
from borrow.io.limits import check_cells, check_expansion, check_width
from borrow.io.roles import Wanted

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')


def read_workbook(data: bytes, wanted: Wanted, worksheet: str | None) -> Sheet:
    import fastexcel

    try:
        _check_size(data)
        book = fastexcel.read_excel(data)
        if worksheet is not None and worksheet not in book.sheet_names:
            raise DataError(f"there is no such worksheet; {choices(worksheet, book.sheet_names)}")
        grids = {}
        for name in book.sheet_names if worksheet is None else [worksheet]:
            sheet = book.load_sheet(name, header_row=None, dtypes="string")
            check_width(sheet.width)
            grids[name] = pl.DataFrame(sheet)
    except (fastexcel.FastExcelError, *DAMAGED) as error:
        raise DataError("it is not a whole workbook; save it again, or export it as CSV") from error
    filled = [name for name, grid in grids.items() if not grid.is_empty()]
    fitting = [name for name in filled if header_row(top_rows(grids[name]), wanted) is not None] or filled
    if len(fitting) > 1:
        raise DataError(f"several worksheets could be meant; name one as FILE#SHEET: {choices('', fitting)}")
    return sheet_of(grids[fitting[0]], wanted) if fitting else Sheet(pl.LazyFrame())


def _check_size(data: bytes) -> None:
    """All but the oldest workbooks are zip files, and a worksheet is read as one full grid."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expansion(len(data), sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            with archive.open(member) as xml:
                if extent := _EXTENT.search(xml.read(4096)):
                    width = reduce(lambda number, letter: 26 * number + letter - ord("@"), extent[1], 0)
                    check_cells(int(extent[2]), width, member.file_size)
