import pytest

from hpsearch.util.units import MB, format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size"), [("300MB", 300 * MB), ("300 MiB", 300 * MB), ("1.5g", 1536 * MB), ("64kb", 65536)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["300", "MB", "-1GB", "0MB", "3 apples", ""])
def test_a_size_needs_an_amount_and_a_unit(text):
    with pytest.raises(ValueError, match="like 300MB"):
        parse_size(text)


@pytest.mark.parametrize(
    ("value", "seconds"), [("90s", 90), ("1h30m", 5400), ("2 min", 120), (45, 45), (0.5, 0.5), ("1d", 86400)]
)
def test_durations(value, seconds):
    assert parse_duration(value) == seconds


@pytest.mark.parametrize("value", ["soon", "5x", "-3s", 0, True, "1h and 2m"])
def test_bad_durations(value):
    with pytest.raises(ValueError, match="length of time"):
        parse_duration(value)


def test_formatting():
    assert [format_size(size * MB) for size in (0.5, 300, 20480)] == ["0.5 MB", "300 MB", "20.0 GB"]
    assert [format_duration(seconds) for seconds in (5, 65, 3700)] == ["5s", "1m05s", "1h01m"]
