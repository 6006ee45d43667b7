"""This module parses and formats amounts of memory and time."""

import re

MB = 2**20
_BYTES = {"b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}
_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"


def parse_size(text: str) -> int:
    """Return the bytes in "300MB" or "1.5 GiB". MB and MiB both mean 2**20."""
    match = re.fullmatch(_AMOUNT, text.strip().lower())
    if not match or match[2] not in _BYTES or float(match[1]) == 0:
        raise ValueError(f"{text!r} is not an amount of memory; write it like 300MB or 8GB")
    return int(float(match[1]) * _BYTES[match[2]])


def parse_duration(value: object) -> float:
    """Return the seconds in "90s", "1h30m" or a bare number."""
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    parts = re.findall(_AMOUNT, text) if re.fullmatch(f"({_AMOUNT})+", text) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{value!r} is not a length of time; write it like 90s, 20m or 1h30m")
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    if seconds == 0:
        raise ValueError("a length of time must be above zero")
    return seconds


def format_size(size: float) -> str:
    if size >= 10_000 * MB:
        return f"{size / 1024 / MB:,.1f} GB"
    return f"{size / MB:,.0f} MB" if size >= 10 * MB else f"{size / MB:.1f} MB"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
