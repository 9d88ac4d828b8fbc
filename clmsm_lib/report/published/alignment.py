"""Published accuracies on ARA, all with BERT-base."""

TABLE_6 = {
    "RECIPES": {"accuracy": 64.22},
    "CLMSM (CL)": {"accuracy": 55.96},
    "CLMSM (MSM)": {"accuracy": 61.47},
    "CLMSM (CAS.)": {"accuracy": 55.96},
    "CLMSM (RS)": {"accuracy": 54.31},
    "CLMSM (EASY)": {"accuracy": 57.06},
    "CLMSM": {"accuracy": 66.97},
}
"""The CLMSM paper's Table 6: the extended aligner over each encoder."""

DONATELLI = {
    "Donatelli et al., extended": {"accuracy": 72.4},
    "Donatelli et al., base": {"accuracy": 66.3},
    "Donatelli et al., most common pair": {"accuracy": 52.1},
    "Donatelli et al., cosine": {"accuracy": 41.5},
    "Donatelli et al., in order": {"accuracy": 16.5},
}
"""Donatelli et al. (2021), on ARA 1.0."""
