"""The two analogies on which structure mapping is traditionally shown."""

from clmsm_lib.analogy.logic import ISA
from clmsm_lib.analogy.structure_mapping import Expression

FUNCTIONS = ("pressure", "diameter", "temperature", "mass")

WATER_FLOW: tuple[Expression, ...] = (
    (
        "cause",
        ("greater", ("pressure", "beaker"), ("pressure", "vial")),
        ("flow", "beaker", "vial", "water", "pipe"),
    ),
    ("greater", ("diameter", "beaker"), ("diameter", "vial")),
    (ISA, "water", "Liquid"),
    (ISA, "water", "FlatTopped"),
    (ISA, "beaker", "Clear"),
)
HEAT_FLOW: tuple[Expression, ...] = (
    ("greater", ("temperature", "coffee"), ("temperature", "ice")),
    ("flow", "coffee", "ice", "heat", "bar"),
    (ISA, "coffee", "Liquid"),
    (ISA, "coffee", "FlatTopped"),
)

SOLAR_SYSTEM: tuple[Expression, ...] = (
    (
        "cause",
        ("and", ("attracts", "sun", "planet"), ("greater", ("mass", "sun"), ("mass", "planet"))),
        ("revolves", "planet", "sun"),
    ),
    ("cause", ("gravity", ("mass", "sun"), ("mass", "planet")), ("attracts", "sun", "planet")),
    ("greater", ("temperature", "sun"), ("temperature", "planet")),
    (ISA, "sun", "Yellow"),
)
ATOM: tuple[Expression, ...] = (
    ("cause", ("opposite-sign", "nucleus", "electron"), ("attracts", "nucleus", "electron")),
    ("greater", ("mass", "nucleus"), ("mass", "electron")),
    ("revolves", "electron", "nucleus"),
)
