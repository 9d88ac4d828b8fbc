"""The core ontology, written for this package: the target vocabulary, and common verbs of change."""

from collections.abc import Iterator

from clmsm_lib.procedure import Kind

EVENTS: dict[Kind, str] = {"create": "CreationEvent", "move": "MovementEvent", "destroy": "DestructionEvent"}
ROLES: dict[Kind, str] = {"create": "outputsCreated", "move": "objectMoving", "destroy": "inputsDestroyed"}
FROM, TO = "fromLocation", "toLocation"

_CLASSES = {
    "Making": "make create produce generate build form construct develop cause yield lay synthesize "
    "manufacture grow",
    "Appearing": "form appear emerge arise develop occur happen grow sprout hatch result bear bloom "
    "begin start",
    "Emitting": "release emit give_off secrete excrete expel exhale radiate discharge shed erupt",
    "Becoming": "become turn change convert transform mature evolve",
    "ChangingPhase": "evaporate condense melt freeze boil solidify harden dissolve crystallize vaporize",
    "Combining": "mix combine merge fuse join blend react bond stir compress compact",
    "Dividing": "break break_down break_up split divide crush grind shred chop cut crack separate",
    "Perishing": "die decay decompose rot disappear vanish disintegrate explode collapse erode",
    "Consuming": "use use_up consume burn digest destroy kill eat absorb",
    "Going": "go move travel flow fall rise sink run pass drop seep drain fly swim spread roll pour "
    "circulate drift climb slide return",
    "Arriving": "enter reach arrive come land settle hit strike get collect gather accumulate",
    "Leaving": "leave exit escape depart",
    "Carrying": "carry transport bring take send push pull pump move blow wash deliver transfer force "
    "drive spray",
    "Putting": "put place add pour insert load deposit bury dump store plant fill cover throw drop",
    "TakingIn": "absorb take_in inhale breathe swallow eat drink trap capture receive collect pick_up",
    "Removing": "remove extract take_out empty filter dig mine",
    "Naming": "call name know",
}
VERBS = {name: tuple(verbs.split()) for name, verbs in _CLASSES.items()}
"""Each class's verbs. A verb in two classes has two senses."""

_SPECIALISATIONS = {
    "CreationEvent": "Making Appearing Emitting Becoming ChangingPhase Combining Dividing Naming",
    "DestructionEvent": "Becoming ChangingPhase Combining Dividing Perishing Consuming",
    "MovementEvent": "Going Arriving Leaving Carrying Putting TakingIn Removing Emitting",
    "outputsCreated": "Product Result Theme into complement",
    "inputsDestroyed": "Material Patient Theme from",
    "objectMoving": "Theme Patient",
    FROM: "Source Initial_Location from off in",
    TO: "Goal Destination Recipient Location to into onto in on at through",
}
_BRIDGES = {
    "CreationEvent": "vn:exist vn:made_of vn:appear vn:emit vn:give_birth fn:Creating fn:Coming_to_be "
    "fn:Becoming wn:make.v.03",
    "DestructionEvent": "vn:destroyed vn:degradation_material_integrity vn:disappear vn:alive vn:mingled "
    "fn:Destroying fn:Ceasing_to_be fn:Death fn:Undergo_change wn:destroy.v.01 wn:change_state.v.01",
    "MovementEvent": "vn:motion vn:location vn:take_in vn:transfer fn:Motion fn:Cause_motion fn:Placing "
    "fn:Removing wn:travel.v.01 wn:move.v.02",
}


def structural_facts(bridged: bool) -> Iterator[tuple[str, str]]:
    """Pairs of a concept and a more general one. `bridged` ties the lexicons' concepts to the targets."""
    for table in (_SPECIALISATIONS, _BRIDGES) if bridged else (_SPECIALISATIONS,):
        yield from ((concept, general) for general, concepts in table.items() for concept in concepts.split())
