"""Sets of Unicode scalar values, as sorted tuples of disjoint inclusive ranges."""

from collections.abc import Iterable

Ranges = tuple[tuple[int, int], ...]

MAX_CODE_POINT = 0x10FFFF
# Surrogates have no UTF-8 form, so no set holds them.
ALL_CHARACTERS: Ranges = ((0, 0xD7FF), (0xE000, MAX_CODE_POINT))


def normalized(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """The union of `ranges`, less the surrogates."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], last))
        else:
            merged.append((first, last))
    return tuple(
        (max(first, low), min(last, high))
        for first, last in merged
        for low, high in ALL_CHARACTERS
        if first <= high and last >= low
    )


def join_surrogates(text: str) -> str:
    """`text` with each surrogate pair as the one character that JSON reads it as."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def complement(ranges: Ranges) -> Ranges:
    firsts = [0, *(last + 1 for _, last in ranges)]
    lasts = [*(first - 1 for first, _ in ranges), MAX_CODE_POINT]
    return normalized(gap for gap in zip(firsts, lasts, strict=True) if gap[0] <= gap[1])
