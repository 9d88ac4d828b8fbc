"""Cleaning a procedure's text, naming its dish, adding its ingredient step, and recognising its copies."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from clmsm_lib.data.files import is_tidy, straightened, tidy
from clmsm_lib.data.plaintext import sentences
from clmsm_lib.procedure import Procedure

TEMPLATES = Path(__file__).with_suffix(".templates.txt").read_text(encoding="utf-8").splitlines()
"""Our own 20 ways to word the list of ingredients as an extra first step (section 2.4)."""
_ACCENT = re.compile("[\u0300-\u036f]")
_ASIDE = re.compile(r"\([^()]*\)")
_WORD = re.compile(r"[^\W_]+")
_SEQUELS = {"recipe", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"}
_NUMBER_ENDING = re.compile(r"(?<=\wu)s(?:es?)?\b|(?<=\w[fhiosvxz])es?\b|(?<=\w\w[^\Ws])s\b")
_SPACED = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


def clean(procedure: Procedure, split_every_step: bool = False) -> Procedure:
    """With plain quotes and spaces. A method that is one block is split into sentences."""
    steps = _cleaned(procedure.steps)
    if split_every_step or len(steps) == 1:
        steps = _cleaned([sentence for step in steps for sentence in sentences(step)])
    title, id, topic = map(clean_text, (procedure.title, procedure.id, procedure.topic))
    return Procedure(steps, title, _cleaned(procedure.ingredients), id, topic)


def clean_text(text: str) -> str:
    return straightened(tidy(text))


def _cleaned(texts: Sequence[str]) -> tuple[str, ...]:
    is_clean = is_tidy(texts) and straightened(joined := "".join(texts)) == joined
    return tuple(filter(_WORD.search, texts if is_clean else map(clean_text, texts)))


def dish_name(title: str, group: str = "") -> str:
    """A title without case, accents, punctuation, parentheses, or a trailing "II" or "Recipe".

    A group stands in for the title. It keeps all its words, since "Phase I" and "Phase II" are two groups.
    """
    title = _ACCENT.sub("", unicodedata.normalize("NFD", group or title)).casefold()
    title = title.replace("&", " and ").replace("'", "")
    if group:
        return " ".join(_WORD.findall(title)) or title
    words = _WORD.findall(_ASIDE.sub(" ", title)) or _WORD.findall(title)
    while len(words) > 1 and words[-1] in _SEQUELS:
        words.pop()
    return " ".join(words)


def dish_stem(name: str) -> str:
    """What the singular and the plural of a dish's name share: "berri loaf" for "berries loaves"."""
    return f"{_NUMBER_ENDING.sub('', name)} ".replace("y ", "i ").replace("v ", "f ")[:-1]


def words_of(steps: Iterable[str]) -> list[bytes]:
    """A method's words in lower case, so that punctuation and the breaks between steps do not count."""
    return " ".join(steps).lower().encode().translate(_SPACED).split()


def fingerprint(words: Iterable[bytes]) -> int:
    """64 bits that copies of a method share, and that are the same in every process."""
    return int.from_bytes(hashlib.blake2b(b"".join(words), digest_size=8).digest())


def ingredient_step(ingredients: Sequence[str], draw: int) -> str:
    """The ingredients in the template that `draw` picks, or nothing when there are none."""
    return TEMPLATES[draw % len(TEMPLATES)].format(", ".join(ingredients).rstrip(".")) if ingredients else ""
