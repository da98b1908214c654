"""Split a line by the positions of the header's words, where names hold spaces or cells are blank."""

import re

Spans = tuple[tuple[int, int], ...]


def word_spans(line: str) -> Spans:
    return tuple(word.span() for word in re.finditer(r"\S+", line))


def aligned_cells(line: str, columns: Spans) -> list[str] | None:
    """Each cell must stand under one name. None if the line does not line up."""
    words = word_spans(line)
    homes: list[int | None] = []
    for start, stop in words:
        under = [index for index, (left, right) in enumerate(columns) if start < right and stop > left]
        if len(under) > 1:
            return None
        homes.append(under[0] if under else None)
    # A word under no name belongs to the neighbour that is one space away, as in "NGC 4254".
    for index in range(1, len(words)):
        if homes[index] is None and words[index][0] - words[index - 1][1] == 1:
            homes[index] = homes[index - 1]
    for index in reversed(range(len(words) - 1)):
        if homes[index] is None and words[index + 1][0] - words[index][1] == 1:
            homes[index] = homes[index + 1]
    cells: list[list[str]] = [[] for _ in columns]
    for home, (start, stop) in zip(homes, words, strict=True):
        if home is None:
            return None
        cells[home].append(line[start:stop])
    return [" ".join(cell) for cell in cells]
