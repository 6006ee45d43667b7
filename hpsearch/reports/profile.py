"""A profile as the text that `hpsearch inspect` prints."""

from collections.abc import Iterator, Mapping

from rich.cells import cell_len, set_cell_size

from hpsearch.data.profile import Profile, SourceProfile
from hpsearch.util.text import one_line

_BAR = 30
_MOST_CLASSES = 30


def profile_text(profile: Profile) -> str:
    lines = []
    for name, source in profile.sources.items():
        role = f" ({name})" if len(profile.sources) > 1 else ""
        for file in source.files:
            lines += [f"{file['path']}{role}", *_facts({k: v for k, v in file.items() if k != "path"})]
        lines += _facts(_totals(source, profile.alphabet))
        if name == "train":
            lines += _charts(source)
        lines.append("")
    if profile.data:
        lines.append(f"Splits: {profile.data.summary}")
    return "\n".join(map(one_line, lines)).rstrip()


def _facts(facts: Mapping[str, str]) -> list[str]:
    return [f"  {name:<12} {value}" for name, value in facts.items()]


def _totals(source: SourceProfile, alphabet: str) -> dict[str, str]:
    lengths = f"{source.min_length:,} to {source.max_length:,}, median {source.median_length:,}"
    gaps = f", of which {source.gaps:,} are gaps and left out" if source.gaps else ""
    return {
        "alphabet": alphabet,
        "records": f"{source.records:,}" + (f", and {source.skipped:,} skipped" if source.skipped else ""),
        "lengths": f"all {source.max_length:,}" if source.min_length == source.max_length else lengths,
        "total length": f"{source.total_length:,}{gaps}",
        "classes": f"{len(source.classes):,}" if source.classes else "none",
    }


def _charts(source: SourceProfile) -> Iterator[str]:
    if source.classes:
        largest = sorted(source.classes.items(), key=lambda item: -item[1])[:_MOST_CLASSES]
        yield from _chart("Classes", [(one_line(label)[:40], count) for label, count in largest])
        if more := len(source.classes) - len(largest):
            yield f"  and {more:,} more, which --json lists"
    if len(source.histogram) > 1:
        names = (f"{b.low:,}" if b.low == b.high else f"{b.low:,} to {b.high:,}" for b in source.histogram)
        yield from _chart(
            "Lengths", [(name, b.records) for name, b in zip(names, source.histogram, strict=True)]
        )


def _chart(title: str, rows: list[tuple[str, int]]) -> Iterator[str]:
    width, most = max(cell_len(name) for name, _ in rows), max(count for _, count in rows)
    yield from ("", title)
    for name, count in rows:
        bar = "#" * -(-count * _BAR // most)
        yield f"  {set_cell_size(name, width)}  {count:>{len(f'{most:,}')},}  {bar}".rstrip()
