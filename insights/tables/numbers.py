"""Numbers in a table's cells, as people type them: `1.234,5`, `$1,599.00`, `12 500 EUR`, `5:10`."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from insights.tables.reader import Row, Table, quoted

_BLANKS = {"", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "na", "none", "null"}
# Named one by one: any three letters would also let `5 min` through as 5.
_CURRENCY = (
    r"(?:US|CA?|AU?|NZ|HK|NT|S|R)?\$|[€£¥₹₩₽₺₪₫฿₴₱元円]|kr\.?|zł|Kč|Rs\.?|Fr\.?|euros?|"
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|TWD|KRW|INR|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|"
    "BRL|MXN|ARS|ZAR|ILS|AED|SAR|THB|VND|IDR|MYR|PHP"
)
_AMOUNT = rf"([+-]?)({_CURRENCY})? ?([+-]?)([0-9.,][0-9.,' ]*?)(e[+-]?[0-9]+)?(?:[.,]-)? ?({_CURRENCY})?"
_CLOCK = r"(?:([0-9]+):(?=[0-5][0-9]:))?([0-9]+):([0-5][0-9](?:[.,][0-9]+)?)"
_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "EURO": "€", "EUROS": "€", "GBP": "£", "INR": "₹", "RMB": "CNY"}
_MAX_LENGTH = 60


class _Cell(NamedTuple):
    readings: dict[str, float]  # the value under each decimal mark that makes sense of the text
    currency: str = ""


def read_numbers(
    table: Table, rows: Sequence[Row], columns: Iterable[int], durations: Collection[int] = ()
) -> dict[int, list[float | None]]:
    """For each column, one finite number a row, or None where the cell is blank, a dash or `n/a`.

    Pass all numeric columns in one call: `1,234` is settled by the rest of its column, or else by the other columns.
    The columns in `durations` also take `5:10` and `1:05:10`, as seconds. The caller checks sign and range.
    """
    parsed = {column: [_cell(table, row, column, column in durations) for row in rows] for column in columns}
    marks = {column: _evident_marks(cells) for column, cells in parsed.items()}
    in_file = set().union(*marks.values())
    numbers = {}
    for column, cells in parsed.items():
        _check_one_currency(table, rows, column, cells)
        evident = marks[column] or in_file
        numbers[column] = [_settle(table, row, column, cell, evident) for row, cell in zip(rows, cells, strict=True)]
    return numbers


def _cell(table: Table, row: Row, column: int, duration: bool) -> _Cell:
    # NFKC turns no-break and thin spaces, and full-width digits, into plain ones.
    text = unicodedata.normalize("NFKC", row.cells[column]).replace("\u2019", "'").replace("\u2212", "-")
    if text.casefold() in _BLANKS:
        return _Cell({})
    cell = _parse(text.removeprefix("'"), duration) if len(text) <= _MAX_LENGTH else _Cell({})
    if not cell.readings or not all(map(math.isfinite, cell.readings.values())):
        example = "310.5, or a time such as 5:10" if duration else "1234.5"
        raise table.error(row.line, f"{_named(table, row, column)} is not a finite number. Write it like {example}.")
    return cell


def _parse(text: str, duration: bool) -> _Cell:
    if text.isascii() and text.isdigit():  # most cells, and much quicker
        return _Cell(dict.fromkeys(".,", float(text)))
    if duration:
        if clock := re.fullmatch(_CLOCK, text):
            seconds = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
            return _Cell(dict.fromkeys(".,", seconds))
        text = re.sub(r" ?(?:s|secs?|seconds)$", "", text)
    amount = re.fullmatch(_AMOUNT, text, re.IGNORECASE)
    if not amount or (amount[1] and amount[3]):
        return _Cell({})
    readings = {}
    for mark, other in (".,", ",."):
        whole, _, fraction = amount[4].strip().partition(mark)
        # Groups of three, or of two before the last as in India.
        grouped = rf"[0-9]*|[1-9][0-9]{{0,2}}([{other}' ])(?:(?:[0-9]{{3}}\1)*|(?:[0-9]{{2}}\1)*)[0-9]{{3}}"
        if (whole or fraction) and re.fullmatch(grouped, whole) and re.fullmatch("[0-9]*", fraction):
            digits = re.sub("[^0-9]", "", whole)
            if not amount[5] or digits == whole:
                readings[mark] = float(f"{amount[1]}{amount[3]}{digits}.{fraction}{amount[5] or ''}")
    currency = (amount[2] or amount[6] or "").upper()
    return _Cell(readings, _SIGNS.get(currency, currency))


def _evident_marks(cells: list[_Cell]) -> set[str]:
    return {mark for cell in cells if len(cell.readings) == 1 for mark in cell.readings}


def _settle(table: Table, row: Row, column: int, cell: _Cell, evident: set[str]) -> float | None:
    values = set(cell.readings.values())
    if len(values) <= 1:
        return values.pop() if values else None
    if len(evident) == 1:
        return cell.readings[next(iter(evident))]
    text = row.cells[column]
    plain = table.delimiter == "," and "." in text and not cell.currency
    if plain or (not evident and text[0] in "$£¥"):  # those who put these signs first write a decimal point
        return cell.readings["."]
    small, large = sorted(values, key=abs)
    raise table.error(
        row.line,
        f"{_named(table, row, column)} can mean {large:.0f} or {small:.3f}. Write {large:.0f} or {small:.4f}.",
    )


def _check_one_currency(table: Table, rows: Sequence[Row], column: int, cells: list[_Cell]) -> None:
    first = next((cell.currency for cell in cells if cell.currency), "")
    for row, cell in zip(rows, cells, strict=True):
        if cell.currency not in ("", first):
            raise table.error(row.line, f"{_named(table, row, column)} is not in {first}, as above. Use one currency.")


def _named(table: Table, row: Row, column: int) -> str:
    return f"{quoted(row.cells[column])} under {quoted(table.header.cells[column])}"
