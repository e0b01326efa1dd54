"""Rewrites English amounts, dates, times and long numbers the way that people say them.

The voice reads plain numbers and ordinals by itself, but says "$5.50" as "dollar five point five zero".
"""

import calendar
import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal

_DOLLARS = ("dollar", "dollars", "cent", "cents")
_RUPEES = ("rupee", "rupees", "paisa", "paise")
_EUROS = ("euro", "euros", "cent", "cents")
_POUNDS = ("pound", "pounds", "penny", "pence")
_SIGNS = {"$": _DOLLARS, "₹": _RUPEES, "€": _EUROS, "£": _POUNDS, "Rs.": _RUPEES, "Rs": _RUPEES}
_CODES = {"USD": _DOLLARS, "INR": _RUPEES, "EUR": _EUROS, "GBP": _POUNDS}
# "Pounds" after a number may be a weight.
_AFTER = _CODES | {"dollars": _DOLLARS, "rupees": _RUPEES, "euros": _EUROS, "€": _EUROS}
_CURRENCIES = _SIGNS | _AFTER

_MONTHS = {
    name: n for names in (calendar.month_name, calendar.month_abbr) for n, name in enumerate(names) if n
}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\b"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b(?![:.,]\d)"
_YEAR = r"(?:,? (?P<year>(?:19|20)\d\d)\b)?"
_AMOUNT = r"(?P<amount>\d{1,15}(?:,\d{2,3}){0,6}(?:\.\d{1,20})?)(?![.,]?\d)"
_SCALE = r"(?P<scale> (?:thousand|million|billion|lakh|crore)\b)?"
_BEFORE = "|".join([*map(re.escape, "$₹€£"), r"\bRs\.?", *(rf"\b{code}" for code in _CODES)])


def _money(match: re.Match[str]) -> str:
    unit, units, subunit, subunits = _CURRENCIES[match["currency"]]
    sign = "minus " if match["minus"] or match.groupdict().get("inner_minus") else ""
    if re.search(r",\d\d$", match["amount"]):  # A decimal comma: grouping always ends in three digits.
        whole, _, cents = match["amount"].rpartition(",")
        amount = Decimal(f"{whole.replace(',', '')}.{cents}")
    else:
        amount = Decimal(match["amount"].replace(",", ""))
    cents_in_all = int((amount * 100).to_integral_value(ROUND_HALF_UP))
    # A price such as $0.005 is meant exactly, whereas 19.990000000000002 is a float's noise.
    if match["scale"] or abs(amount * 100 - cents_in_all) > Decimal("1e-6"):
        return f"{sign}{amount:,}{match['scale'] or ''} {units}"
    major, minor = divmod(cents_in_all, 100)
    parts = [f"{major:,} {unit if major == 1 else units}"] if major or not minor else []
    parts += [f"{minor} {subunit if minor == 1 else subunits}"] if minor else []
    return sign + " and ".join(parts)


def _date(match: re.Match[str]) -> str:
    month, day, year = _MONTHS.get(match["month"]) or int(match["month"]), int(match["day"]), match["year"]
    try:
        date(int(year or 2000), month, day)
    except ValueError:
        return match[0]
    ordinal = f"{day}{'th' if 11 <= day <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(day % 10, 'th')}"
    if year and year[2] != "0":
        year = f"{year[:2]} {year[2:]}"
    return f"{calendar.month_name[month]} {ordinal}" + (f", {year}" if year else "")


def _numeric_date(match: re.Match[str]) -> str:
    first, second, year = int(match[1]), int(match[3]), match[4]
    if first != second and max(first, second) <= 12:
        return f"{first}, {second}, {year}"  # Either could be the month, so the listener decides.
    return f"{year}-{min(first, second):02}-{max(first, second):02}"


def _time(match: re.Match[str]) -> str:
    hour, minute, half = int(match[1]), int(match[2]), match[3] or ""
    if not half and not 1 <= hour <= 12:
        hour, half = hour % 12 or 12, " PM" if hour > 12 else " AM"
    minutes = f" {minute}" if minute > 9 else f" oh {minute}" if minute else "" if half else " o'clock"
    return f"{hour}{minutes}{half}"


def _digits(match: re.Match[str]) -> str:
    return " ".join(filter(str.isdigit, match[0]))


_RULES = [
    (rf"(?P<minus>(?<![\w.])-)?(?P<currency>{_BEFORE}) ?(?P<inner_minus>-)?{_AMOUNT}{_SCALE}", _money),
    (rf"(?<![\w.,])(?P<minus>-)?{_AMOUNT}{_SCALE} ?(?P<currency>{'|'.join(_AFTER)})(?!\w)", _money),
    (r"\b(\d\d?)([/.-])(\d\d?)\2((?:19|20)\d\d)\b", _numeric_date),
    (r"(?<=\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*?Z?(?=[^\d:.]|\.?$|\. )", r" at \1"),
    (rf"\b{_MONTH} {_DAY}{_YEAR}", _date),
    (rf"\b(?:the )?{_DAY}[ -](?:of )?{_MONTH}{_YEAR.replace(',? ', ',?[ -]')}", _date),
    (r"\b(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)\b", _date),
    (r"\b([01]?\d|2[0-3]):([0-5]\d)(?::[0-5]\d)?\b( ?[AaPp]\.?[Mm]\b)?", _time),
    (r"\+\d{7,}|\b\d{3}-\d{3}-\d{4}\b|(?<![\d.,])(?:0\d+|\d{9,})\b(?![.,]\d)", _digits),
    (r"(?:(?<=ending in )|(?<=ending with )|(?<=ending )|(?<=ends in ))\d{3,}\b", _digits),
    (r"\b(Mr|Mrs|Ms|Dr|St)\.", r"\1"),  # The voice would end the sentence here.
    (r"(?<=[Pp]ress )\*", "star"),
]
_COMPILED = [(re.compile(pattern, re.ASCII), rewrite) for pattern, rewrite in _RULES]


def spoken_english(text: str) -> str:
    for pattern, rewrite in _COMPILED:
        text = pattern.sub(rewrite, text)  # type: ignore[call-overload]
    return text
