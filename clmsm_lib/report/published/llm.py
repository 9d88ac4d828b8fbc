"""The CLMSM paper's Table 4: sentence-level scores on all of ProPara's test set."""

TABLE_4 = {
    name: dict(zip(("cat1", "cat2", "cat3", "macro"), scores, strict=True))
    for name, scores in {
        "Falcon-7B, 1-shot": (50.42, 7.11, 4.79, 20.77),
        "Falcon-7B, 3-shot": (50.85, 7.73, 5.3, 21.29),
        "Falcon-7B-Instruct, 1-shot": (50.42, 5.42, 0.38, 18.74),
        "Falcon-7B-Instruct, 3-shot": (48.44, 3.15, 1.94, 17.84),
        "GPT-3.5, 1-shot": (53.25, 24.66, 11.37, 29.76),
        "GPT-3.5, 3-shot": (62.43, 34.66, 15.81, 37.63),
        "GPT-4, 1-shot": (57.2, 31.08, 17.03, 35.10),
        "GPT-4, 3-shot": (73.87, 57.7, 26.78, 52.78),
        "CLMSM, RoBERTa-base": (69.92, 39.35, 33.89, 47.72),
        "CLMSM, RoBERTa-large": (77.26, 54.86, 38.34, 56.82),
    }.items()
}
