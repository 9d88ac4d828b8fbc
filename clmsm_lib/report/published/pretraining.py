"""What pre-training cost in the CLMSM paper."""

TABLE_8 = {
    "BERT-base": {"parameters": 397_089_198, "GPU-hours": 14},
    "RoBERTa-base": {"parameters": 488_126_475, "GPU-hours": 16},
    "RoBERTa-large": {"parameters": 1_217_495_307, "GPU-hours": 40},
}
"""The GPUs are V100s. Each count is three times that of the one encoder that the three roles share."""

RECIPES = 2_537_065
"""Each was an anchor once."""
