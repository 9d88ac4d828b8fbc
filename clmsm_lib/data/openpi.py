"""OpenPI: how-to articles whose changes of state crowd workers described (Tandon et al., 2020)."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clmsm_lib.data.files import known_layout, read_json_lines
from clmsm_lib.data.where import Kind, Question, WhereLabels, moves_grid
from clmsm_lib.procedure import Procedure

_CHANGE = re.compile(r"(.+?) of (.+?) (?:was|were) (.+) before,? and (.+?) afterwards?")
_PLACE = re.compile(r"(?:now )?(?:in|on|into|onto|inside) (?:the |a |an )?([^,]+)$")
_PLURAL = re.compile("(?:(?<=sh|ch)|(?<=[sx]))es$|(?<!s)s$")
_LONGEST_PLACE = 3  # words


class Change(NamedTuple):
    """As in "location of kite was in the bag before and on the ground afterwards"."""

    attribute: str
    entity: str
    before: str
    after: str

    @property
    def is_move(self) -> bool:
        return self.attribute in ("location", "position", "placement")


def place_in(state: str) -> str:
    """`ground` for "on the ground", and nothing for "elsewhere"."""
    found = _PLACE.match(state)
    return found[1] if found and len(found[1].split()) <= _LONGEST_PLACE else ""


def read_articles(folder: Path) -> list[tuple[Procedure, list[list[Change]]]]:
    """Each article of OpenPI's training split, with the changes in each step. A few rows have no text."""
    articles = defaultdict[str, list[tuple[int, str, list[Change]]]](list)
    with known_layout(folder):
        answers = {row["id"]: row["answers"] for row in read_json_lines(folder / "train/id_answers.jsonl")}
        for row in read_json_lines(folder / "train/id_question_metadata.jsonl"):
            if "query" in (step := row["question_metadata"]):
                matches = (_CHANGE.match(answer.lower()) for answer in answers[row["id"]])
                changes = [Change(*found.groups()) for found in matches if found]
                articles[step["url"].split("/")[-1]].append((int(step["step_id"]), step["query"], changes))
    found = []
    for name, rows in articles.items():
        _, steps, by_step = zip(*sorted(rows), strict=True)
        found.append((Procedure(steps, name.replace("-", " "), id=name, topic=name), list(by_step)))
    return found


def read_openpi(folder: Path) -> list[WhereLabels]:
    """The articles that give a question. In the grids, a thing stays put until it moves again."""
    labelled = (_where_labels(*each) for each in read_articles(folder))
    return [each for each in labelled if each.questions]


def _stems(text: str) -> list[str]:
    return [_PLURAL.sub("", word) for word in re.findall("[a-z]+", text.lower())]


def _where_labels(procedure: Procedure, changes: Sequence[Sequence[Change]]) -> WhereLabels:
    """A question needs an entity and another thing as its place, both of which the text has named."""
    seen: set[str] = set()
    questions = []
    for step, (text, own) in enumerate(zip(procedure.steps, changes, strict=True), start=1):
        seen.update(words := _stems(text))
        places = defaultdict[str, list[str]](list)
        for change in own:
            place = place_in(change.after)
            heads = {*_stems(change.entity)[-1:], *_stems(place)[-1:]}
            if change.is_move and len(heads) == 2 and heads <= seen:
                places[change.entity].append(place)
        for entity, names in places.items():
            kind: Kind = "named" if any(_stems(name)[-1] in words for name in names) else "implied"
            questions.append(Question(entity, step, tuple(names), kind))
    moves = {(each.entity, each.step): each.places for each in questions}
    return WhereLabels(moves_grid(procedure, questions, moves), tuple(questions))
