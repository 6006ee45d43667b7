"""This module turns a profile into the text that `hpsearch inspect` prints."""

from collections.abc import Iterator, Mapping

from rich.cells import cell_len, set_cell_size

from hpsearch.data.profile import Profile, SourceProfile
from hpsearch.util.text import aligned, one_line
from hpsearch.util.units import count

_BAR = 30
_MOST_CLASSES = 30


def profile_text(profile: Profile) -> str:
    lines, kind = [], profile.data.target.kind if profile.data else "class"
    for name, source in profile.sources.items():
        role = f" ({name})" if len(profile.sources) > 1 else ""
        for file in source.files:
            lines += [f"{file['path']}{role}", *_facts({k: v for k, v in file.items() if k != "path"})]
        lines += _facts(_totals(source, profile.alphabet) | _target(source, kind))
        if name == "train":
            lines += _charts(source, kind)
        lines.append("")
    if profile.data:
        lines.append(f"Splits: {profile.data.summary}")
        shares = " and ".join(f"{share:.1%} of {name}" for name, share in profile.data.near.items())
        lines.append(f"With a near neighbour in training: {shares} records")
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
    }


def _target(source: SourceProfile, kind: str) -> dict[str, str]:
    if kind == "class":
        return {"classes": f"{len(source.classes):,}" if source.classes else "none"}
    amount = count(len(source.values), "column") if source.values else count(len(source.classes), "label")
    return {"target": f"{kind}, with {amount}"}


def _charts(source: SourceProfile, kind: str) -> Iterator[str]:
    if source.values:
        rows = [["", "min", "median", "max", "missing"]]
        for name, found in list(source.values.items())[:_MOST_CLASSES]:
            rows.append([name[:40], *(f"{found[key]:.4g}" for key in rows[0][1:4]), f"{found['missing']:,}"])
        yield from ("", "Values", *(f"  {line}" for line in aligned(rows).splitlines()))
    if source.classes:
        largest = sorted(source.classes.items(), key=lambda item: -item[1])[:_MOST_CLASSES]
        yield from _chart(
            "Classes" if kind == "class" else "Labels",
            [(one_line(label)[:40], size) for label, size in largest],
        )
    if (more := len(source.classes or source.values) - _MOST_CLASSES) > 0:
        yield f"  and {more:,} more, which --json lists"
    if len(source.histogram) > 1:
        names = (f"{b.low:,}" if b.low == b.high else f"{b.low:,} to {b.high:,}" for b in source.histogram)
        yield from _chart(
            "Lengths", [(name, b.records) for name, b in zip(names, source.histogram, strict=True)]
        )


def _chart(title: str, rows: list[tuple[str, int]]) -> Iterator[str]:
    width, most = max(cell_len(name) for name, _ in rows), max(1, *(size for _, size in rows))
    yield from ("", title)
    for name, size in rows:
        bar = "#" * -(-size * _BAR // most)
        yield f"  {set_cell_size(name, width)}  {size:>{len(f'{most:,}')},}  {bar}".rstrip()
