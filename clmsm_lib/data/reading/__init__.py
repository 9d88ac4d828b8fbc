"""The parts of the reader. A file gives values (`formats`, `pages`, `exports`), which hold records
(`finding`). A record's text has lines (`markup`, `marks`), which are sorted into a procedure (`layout`).
"""

import tomllib
from pathlib import Path

_LISTS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
WORDS: dict[str, list[str]] = {name: text.split() for name, text in _LISTS.items()}
ANY = {name: f"(?:{'|'.join(words).replace('_', ' ')})" for name, words in WORDS.items()}
"""For each list of words, a regular expression that matches any of them."""
