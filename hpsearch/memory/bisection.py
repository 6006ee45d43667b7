"""Finding the largest size that fits."""

from collections.abc import Callable, Sequence


def largest_fitting(
    sizes: Sequence[int], fits: Callable[[int], bool], known_fit: int = 0, known_fail: int | None = None
) -> int:
    """The largest of the ascending `sizes` that fits, or 0 if none does.

    The largest is tried first, so it takes one attempt when everything fits. Bounds known from
    elsewhere narrow the search, but the answer has always been tried here.
    """
    failed = sum(known_fail is None or size < known_fail for size in sizes)
    believed = sum(size <= known_fit for size in sizes[:failed]) - 1
    proven = -1
    while failed - proven > 1:
        if believed >= failed:
            believed = proven
        low = max(proven, believed)
        index = failed - 1 if failed in (len(sizes), low + 1) else (low + failed) // 2
        if fits(sizes[index]):
            proven = index
        else:
            failed = index
    return sizes[proven] if proven >= 0 else 0
