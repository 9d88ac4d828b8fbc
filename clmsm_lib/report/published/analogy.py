"""From the paper on analogical question answering (Ribeiro et al., 2019)."""

_SENTENCE, _DOCUMENT = ("cat1", "cat2", "cat3", "micro", "macro"), ("precision", "recall", "f1")


def _row(sentence: tuple[float, ...] = (), document: tuple[float, ...] = ()) -> dict[str, float]:
    return dict(zip(_SENTENCE, sentence, strict=False)) | dict(zip(_DOCUMENT, document, strict=False))


TABLE_1 = {
    "ProComp": _row((57.14, 20.33, 2.40, 26.24, 26.62)),
    "QRN": _row((52.37, 15.51, 10.92, 26.49, 26.26), (55.5, 31.3, 40.0)),
    "EntNet": _row((51.62, 18.83, 7.77, 25.96, 26.07), (50.2, 33.5, 40.2)),
    "ProLocal": _row((62.65, 30.50, 10.35, 33.96, 34.50), (77.4, 22.9, 35.3)),
    "ProGlobal": _row((62.95, 36.39, 35.90, 45.37, 45.08), (46.7, 52.4, 49.4)),
    "ProStruct": _row(document=(74.2, 42.1, 53.7)),
    "LaCE": _row(document=(75.3, 45.4, 56.6)),
    "KG-MRC": _row((62.86, 40.00, 38.23, 46.62, 47.03), (64.5, 50.7, 56.8)),
    "NCET": _row((73.68, 47.09, 41.03, 53.93, 53.97), (67.1, 58.5, 62.5)),
    "AQA": _row((61.58, 40.14, 18.59, 39.38, 40.10), (62.0, 45.1, 52.3)),
}
"""On ProPara's test set."""

ERROR_SHARES = {
    "implicit change": 33,
    "parse or missing semantics": 28,
    "retrieval": 21,
    "ranking or constraints": 14,
    "noisy labels": 4,
}
"""Section 5.2: percentages of the errors in five dev paragraphs, sorted by the paper's authors."""
