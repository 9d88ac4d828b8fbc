"""ProPara: its prediction files, its paragraphs and gold grids, and the crowd workers' own answers."""

import csv
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, product
from pathlib import Path

from clmsm_lib.data.files import (
    find_header,
    known_layout,
    numbered_lines,
    read_json_lines,
    read_table,
    read_text,
    straightened,
)
from clmsm_lib.errors import InputError
from clmsm_lib.procedure import ABSENT, UNKNOWN, Grid, Procedure, Track, aliases, kind_of_change
from clmsm_lib.storage import write_text

# ProPara's prediction files: the leaderboard's action format, and the older sentence format.

_COLUMNS = ("paragraph", "sentence", "participant", "action", "before", "after")
_SPELLED_OUT = {"null": ABSENT, "unk": UNKNOWN}
_RULES = {
    "NONE": "the same location before and after",
    "CREATE": "'-' before and a location or '?' after",
    "DESTROY": "a location or '?' before and '-' after",
    "MOVE": "a location or '?' both before and after",
}


@dataclass(frozen=True)
class Row:
    """One participant in one sentence. `action` is `None` in the sentence format."""

    paragraph: str
    step: int
    participant: str
    action: str | None
    before: str
    after: str


def read_rows(path: Path) -> list[Row]:
    """Read either format; the first row's width says which. Under a header, columns may be in any order."""
    if find_header(path, _is_header):
        named = read_table(path, _is_header, ", ".join(_COLUMNS))
        table = [(number, [row[name] for name in _COLUMNS if name in row]) for number, row in named]
    else:
        table = _bare_cells(path)
    if not table:
        raise InputError(f"{path} has no rows. Check that it was saved whole.")
    width = 5 if len(table[0][1]) == 5 and table[0][1][3] not in _RULES else 6
    rows = []
    for number, cells in table:
        try:
            rows.append(_row(list(map(straightened, cells)), width))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
    return rows


def _is_header(names: Collection[str]) -> bool:
    return all(name in names or name == "action" for name in _COLUMNS)


def _bare_cells(path: Path) -> list[tuple[int, list[str]]]:
    lines = list(numbered_lines(path))
    delimiter = max("\t,;", key=lambda mark: any(line.count(mark) >= 4 for _, line in lines[:1]))
    return [(number, _cells(line, delimiter)) for number, line in lines if line.strip(delimiter + " ")]


def _cells(line: str, delimiter: str) -> list[str]:
    # The official files quote nothing, and a location may itself start with a quotation mark.
    if delimiter == "\t" and not line.startswith('"'):
        return line.split("\t")
    return next(csv.reader([line], delimiter=delimiter))


def _row(cells: list[str], width: int) -> Row:
    if len(cells) < width or any(cells[width:]):
        columns = ", ".join(name for name in _COLUMNS if width == 6 or name != "action")
        raise ValueError(f"found {len(cells)} columns. Give {width}, parted by tabs: {columns}")
    paragraph, step, participant = cells[0].strip(), cells[1].strip(), cells[2]
    if not (step.isdecimal() and int(step) > 0):
        raise ValueError(
            f"the sentence number is {step!r}. Count sentences from 1; a header must name the columns "
            + ", ".join(_COLUMNS)
        )
    action = cells[3] if width == 6 else None
    before, after = cells[width - 2 : width]
    if action is not None:
        _check_action(action, before, after)
    before, after = (_SPELLED_OUT.get(state, state) for state in (before, after))
    return Row(paragraph, int(step), participant, action, before, after)


def _check_action(action: str, before: str, after: str) -> None:
    if action not in _RULES:
        raise ValueError(f"the action is {action!r}. Use one of {', '.join(_RULES)}")
    was, remains = (state not in (ABSENT, "") for state in (before, after))
    allowed = {
        "NONE": before == after,
        "CREATE": before == ABSENT and remains,
        "DESTROY": was and after == ABSENT,
        "MOVE": was and remains,
    }
    if not allowed[action]:
        raise ValueError(f"{action} from {before!r} to {after!r}. That action needs {_RULES[action]}")


def rows_of(grids: Iterable[Grid]) -> list[Row]:
    rows = []
    for grid in grids:
        for track in grid.tracks:
            states = [" ".join(state.split()) for state in track.states]
            for step, (before, after) in enumerate(pairwise(states), start=1):
                action = (kind_of_change(before, after) or "none").upper()
                rows.append(Row(grid.procedure.id, step, track.name, action, before, after))
    return rows


def write_actions(path: Path, grids: Iterable[Grid]) -> None:
    """Write grids in the leaderboard's format."""
    cells = ((r.paragraph, r.step, r.participant, r.action, r.before, r.after) for r in rows_of(grids))
    write_text(path, "".join("\t".join(map(str, row)) + "\n" for row in cells))


def by_participant(rows: Iterable[Row]) -> dict[str, dict[str, list[Row]]]:
    """Paragraph → participant → rows in sentence order. Of two duplicate rows the later wins."""
    found: dict[str, dict[str, dict[int, Row]]] = {}
    for row in rows:
        found.setdefault(row.paragraph, {}).setdefault(row.participant, {})[row.step] = row
    return {
        paragraph: {name: [steps[step] for step in sorted(steps)] for name, steps in participants.items()}
        for paragraph, participants in found.items()
    }


def states_of(rows: Sequence[Row]) -> tuple[str, ...]:
    return (rows[0].before, *(row.after for row in rows))


def grids_of(rows: Iterable[Row], procedures: Iterable[Procedure]) -> list[Grid]:
    """The grids that the rows describe, in the rows' order."""
    by_id = {procedure.id: procedure for procedure in procedures}
    return [
        Grid(by_id[paragraph], tuple(Track(name, states_of(own)) for name, own in participants.items()))
        for paragraph, participants in by_participant(rows).items()
    ]


# ProPara: paragraphs, gold grids, and the crowd workers' answers behind the sentence-level score.


@dataclass(frozen=True)
class Label:
    """One event in one worker's answer. `participants` are the row's aliases."""

    step: int
    kind: str
    participants: tuple[str, ...]
    before: str
    after: str


@dataclass(frozen=True)
class Split:
    """Gold grids, with what the two scorers need.

    `labels` gives each paragraph's blocks, one for each worker. `names` gives each paragraph's official
    participant names; it is `None` outside the test split, where the sentence-level score is unofficial.
    """

    grids: list[Grid]
    answers: list[Row]
    labels: dict[str, list[list[Label]]]
    names: dict[str, list[str]] | None = None

    def part(self, paragraphs: Iterable[str]) -> "Split":
        """The same split, with only these paragraph ids."""
        kept = set(paragraphs)
        return Split(
            [grid for grid in self.grids if grid.procedure.id in kept],
            [row for row in self.answers if row.paragraph in kept],
            {paragraph: blocks for paragraph, blocks in self.labels.items() if paragraph in kept},
            self.names,
        )


def split_of(grids: list[Grid]) -> Split:
    """Make any gold grids scorable: each grid stands for one worker's answer."""
    labels = {}
    for grid in grids:
        events = [(aliases(track.name), event) for track in grid.tracks for event in track.events]
        labels[grid.procedure.id] = [[Label(e.step, e.kind, names, e.before, e.after) for names, e in events]]
    return Split(grids, rows_of(grids), labels)


def read_split(folder: Path, split: str) -> Split:
    """Read `train`, `dev` or `test`. Paragraphs and participants keep the leaderboard's names and order."""
    table = read_table(folder / "Paragraphs.csv", lambda names: "paragraph id" in names, "a Paragraph ID")
    about = {row.get("paragraph id"): row for _, row in table}
    procedures, answers = [], read_rows(folder / split / "answers.tsv")
    with known_layout(f"ProPara's {split} split in {folder}"):
        for record in read_json_lines(folder / f"grids.v1.{split}.json"):
            row = about.get(record["para_id"], {})
            steps, prompt = tuple(record["sentence_texts"]), row.get("prompt", "")
            procedures.append(Procedure(steps, prompt, id=record["para_id"], topic=row.get("topic", "")))
        grids = grids_of(answers, procedures)
        labels = _read_labels(folder / "sentence-level" / "all-moves.full-grid.tsv")
        names = _read_names(folder / "sentence-level" / "gold_labels.test.tsv") if split == "test" else None
    return Split(grids, answers, labels, names).part(grid.procedure.id for grid in grids)


def _read_labels(path: Path) -> dict[str, list[list[Label]]]:
    labels: dict[str, list[list[Label]]] = {}
    for filled, lines in groupby(read_text(path).split("\n")[1:], key=lambda line: bool(line.strip())):
        if filled:
            rows = [line.split("\t") for line in lines]
            block = [
                Label(int(step), kind, aliases(participant), before, after)
                for _, step, _, participant, kind, befores, afters, *_ in rows
                if step != "?"
                for before, after in product(aliases(befores), aliases(afters))
            ]
            labels.setdefault(rows[0][0], []).append(block)
    return labels


def _read_names(path: Path) -> dict[str, list[str]]:
    names: dict[str, dict[str, None]] = {}
    for _, line in numbered_lines(path):
        paragraph, _, name, *_ = line.split("\t")
        names.setdefault(paragraph, {})[name] = None
    return {paragraph: list(found) for paragraph, found in names.items()}
