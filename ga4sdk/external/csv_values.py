"""Parsers for one CSV cell, in the formats that spreadsheets write. Each raises ValueError for any other input."""

import datetime as dt
import math
import re
from decimal import Decimal

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)
_CURRENCY_SIGN = re.compile(r"\s*[$€£¥₹]\s*")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DATETIME = re.compile(r"(.+?)(?:(?:T|,?\s+)(\d\d?)(:\d\d[\d:.]*)\s*([AP]M)?\s*(?:UTC|(Z|[+-][\d:]+))?)?", re.I)


def parse_bool(cell: str) -> bool:
    if cell.lower() not in _BOOLEANS:
        raise ValueError(cell)
    return _BOOLEANS[cell.lower()]


def parse_decimal(cell: str, decimal_mark: str) -> Decimal:
    """Parse a number. It may have thousands separators, a currency or percent sign, and parentheses if negative."""
    text = re.sub(r"^\((.*)\)$", r"-\1", _CURRENCY_SIGN.sub("", cell, count=1)).replace("\N{MINUS SIGN}", "-")
    separator = "[\\s'’" + ",.".replace(decimal_mark, "") + "]"
    grouped_digits = rf"[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|[1-9]\d?(?:{separator}\d\d)+{separator}\d{{3}}"
    match = re.fullmatch(rf"([+-]?)({grouped_digits}|\d*)(?:[{decimal_mark}](\d*))?([eE][+-]?\d{{1,3}})?\s*(%?)", text)
    if not match or not (match[2] or match[3]):
        raise ValueError(cell)
    sign, integer_part, fractional_part, exponent, percent_sign = match.groups("")
    value = Decimal(f"{sign}{re.sub(separator, '', integer_part)}.{fractional_part}{exponent}")
    return value / 100 if percent_sign else value


def parse_float(cell: str, decimal_mark: str) -> float:
    if not math.isfinite(value := float(parse_decimal(cell, decimal_mark))):
        raise ValueError(cell)
    return value


def parse_int(cell: str, decimal_mark: str) -> int:
    value = parse_decimal(cell, decimal_mark)
    if value != int(value) or not -(2**63) <= value < 2**63:
        raise ValueError(cell)
    return int(value)


def parse_datetime(cell: str, is_day_first: bool) -> dt.datetime:
    """Parse a date with an optional time. The time zone is UTC unless `cell` has an offset."""
    match = _DATETIME.fullmatch(cell)
    if not match:
        raise ValueError(cell)
    date_text, hour, minutes_and_seconds, meridiem, offset = match.groups("")
    if meridiem:
        hour = str(int(hour) % 12 + (12 if meridiem.upper() == "PM" else 0))
    time = dt.time.fromisoformat(f"{hour:0>2}{minutes_and_seconds}{offset.upper()}")
    return dt.datetime.combine(_parse_date_text(date_text, is_day_first), time, time.tzinfo or dt.UTC)


def parse_naive_datetime(cell: str, is_day_first: bool) -> dt.datetime:
    return parse_datetime(cell, is_day_first).replace(tzinfo=None)


def parse_date(cell: str, is_day_first: bool) -> dt.date:
    """Parse a date, which may be followed by a time only if that is midnight."""
    value = parse_datetime(cell, is_day_first)
    if value.time() != dt.time():
        raise ValueError(cell)
    return value.date()


def _parse_date_text(text: str, is_day_first: bool) -> dt.date:
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1-\2-\3", text.lower()))
    if len(parts) != 3:
        raise ValueError(text)
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    elif parts[0].isdigit() and (is_day_first or "." in text or parts[1].isalpha()):  # Dotted dates are day-first.
        day, month, year = parts
    else:
        month, day, year = parts
    date_format = "%y %m %d" if len(year) == 2 else "%Y %m %d"
    return dt.datetime.strptime(f"{year} {_parse_month(month)} {day}", date_format).date()


def _parse_month(text: str) -> int:
    """Parse a month number, or an English name or abbreviation, regardless of the process's locale."""
    for number, name in enumerate(_MONTHS, 1):
        if len(text) >= 3 and name.startswith(text):
            return number
    return int(text)
