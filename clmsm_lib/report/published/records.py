"""For each benchmark, the two papers' own results and the best that we know of."""

from clmsm_lib.report.published import alignment, analogy, cooking, propara

PROPARA = {
    "AQA": analogy.TABLE_1["AQA"],
    **{name: scores for name, scores in propara.PAPER.items() if name.startswith("CLMSM")},
    **propara.RECORDS,
}

NPN_COOKING = {
    "CLMSM, RoBERTa-base": {"location_accuracy": cooking.VARIANTS["clmsm"]},
    "MSM alone, RoBERTa-base": {"location_accuracy": cooking.VARIANTS["msm"]},
    **{name: {"change_f1": value} for name, value in cooking.CHANGE_F1.items()},
}

ARA = {
    "CLMSM, BERT-base": alignment.TABLE_6["CLMSM"],
    **{name: scores for name, scores in alignment.DONATELLI.items() if name.endswith(("extended", "base"))},
}
