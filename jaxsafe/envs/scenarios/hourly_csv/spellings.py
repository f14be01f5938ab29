"""How dates, times and their headers are written, as regular expressions."""

import re

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = "|".join(
    [
        rf"\d{{4}}[-/. ](?:\d{{1,2}}|{_MONTH})[-/. ]\d{{1,2}}",
        r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?(?:\d{4}|\d\d)",
        rf"{_DAY}[-/. ]{{0,2}}{_MONTH}[-/., ]{{0,2}}(?:\d{{4}}|\d\d)",
        rf"{_MONTH}[-/. ]{{1,2}}{_DAY}[-/., ]{{1,2}}(?:\d{{4}}|\d\d)",
        r"(?:19|20)\d\d[01]\d[0-3]\d",
    ]
)
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.h]?(?P<minute>[0-5]\d)(?:[:.]?(?P<second>[0-5]\d(?:\.\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
)
_ZONE = (
    r"(?: ?(?P<utc>z|utc|gmt))?"
    r"(?: ?(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>00|30|45))?)?"
    r"(?: \(?[a-z]{1,3}[tz]\)?)?"
)
#: A date with an optional weekday, time and zone. Of an interval, it takes the start.
STAMP = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},? )?(?P<date>{_DATE})"
    rf"(?:(?:[t_:]|,? (?:at )?|(?<=\d{{8}})){_CLOCK}{_ZONE})?"
    r"(?P<until>(?: (?:[-\u2013]|to) |/(?=\d{4}-))\d.{3,40})?",
    re.IGNORECASE | re.ASCII,
)
#: A time of day or the number of an hour, in a column of its own.
TIME_OF_DAY = re.compile(
    r"(?:he ?)?(?P<start>\d{1,2}(?::\d\d){1,2}(?:\.\d+)?(?: ?[ap]\.?m\.?)?|\d{1,2} ?[ap]m|\d{1,3})"
    r"(?:(?P<until> ?[-\u2013] ?\d{1,2}(?::\d\d){0,2}(?: ?[ap]m)?)|(?P<zone>z|\+\d\d:?\d\d))?",
    re.IGNORECASE | re.ASCII,
)
#: Seconds or milliseconds since 1970.
UNIX = re.compile(r"(\d{9,10})(?:000|\.0+)?", re.ASCII)
NUMBER = re.compile(r"[-+\u2212$€£( ]*[.,]?\d[\d.,'\u2019 ]*(?:[eE][-+]?\d+)?[-$€£) ]*")

TIME_HEADER = re.compile(r"time|date|datum|zeit|stamp|hour|period|interval|epoch|unix|mtu|utc")
HOUR_HEADER = re.compile(r"\b(?:time|hour|hr|he|period|interval|uhrzeit|zeit|stunde|heure|hora)\b")
START_HEADER = re.compile(r"\b(?:start|starting|begin|beginning|from|von|anfang)\b")
END_HEADER = re.compile(r"\b(?:end|ending|he|until|bis|ende)\b|\bto(?: ?[(\[]|$)")
UTC_HEADER = re.compile(r"\b(?:utc|gmt)\b(?! ?[-+\d])")


def words(header: str) -> str:
    """A header in lower case, with spaces between the words of `HourEnding` or `hour_ending`."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", header).lower()
