"""Analogical question answering (Ribeiro et al., 2019): a symbolic tracker that can say why."""
