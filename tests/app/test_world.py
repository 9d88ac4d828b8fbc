"""The world model: its labels, its plain code on given mentions, and the shipped network."""

import re

import numpy as np
import pytest
import torch
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath

from clmsm_lib import Grid, InputError, Procedure, Track, track
from clmsm_lib.app.flow import flow
from clmsm_lib.app.labelled import MARKED_COMMANDS
from clmsm_lib.app.retraining.world_model import fit_style, train_head
from clmsm_lib.app.world.annotations import annotated_curd, annotated_xwlp
from clmsm_lib.app.world.interpreter import Interpreter
from clmsm_lib.app.world.labels import ENDS, FATES, KINDS, labels_of
from clmsm_lib.app.world.marked import read_marked
from clmsm_lib.app.world.roles import annotated_grid
from clmsm_lib.app.world.sentences import Mention, sentences_of
from clmsm_lib.app.world.tracker import WorldConfig, WorldModel, load_world, save_world
from clmsm_lib.config import Speed

SOUP = Grid(
    Procedure(("Put the leeks in a pot.", "Add the stock.", "Pour into a bowl.")),
    (Track("leeks", ("?", "pot", "pot", "bowl")), Track("stock", ("?", "?", "pot", "bowl"))),
)


def interpreted(steps, entities):
    """A mention is written [words kind], with >fate or >number for where it goes, and + if it receives."""
    marked = r"\[([^]]+) ([imvpl])(?:>(\w+))?(\+?)\]"
    kinds = {"i": "ingredient", "m": "mixture", "v": "vessel", "p": "part", "l": "place"}
    text = []
    for step, sentence in zip(
        steps, sentences_of([re.sub(marked, r"\1", own) for own in steps]), strict=True
    ):
        text.append([])
        for found in re.finditer(marked, step):
            first = len(re.findall(r"[\w']+|[^\w\s]", re.sub(marked, r"\1", step[: found.start()])))
            goes = int(found[3]) if (found[3] or "").isdigit() else found[3] or "stays"
            where = sentence, first, first + found[1].count(" "), kinds[found[2]]
            text[-1].append(Mention(*where, goes, receives=len(found[4]), mixed=found[2] == "m"))
    world = Interpreter(entities, text)
    return [world.track(name, len(steps)) for name in entities]


def test_contents_travel_in_their_mixture_and_their_vessel():
    steps = [
        "Beat the [eggs i>1] in a [bowl v].",
        "Add the [milk i>joins].",
        "Pour the [batter m>1] into a [loaf pan v].",
        "Bake in the [oven l+].",
        "Take the [pan v>leaves] from the [oven l].",
    ]
    eggs, milk, batter = interpreted(steps, ["eggs", "milk", "batter"])
    assert milk.states == ("?", "?", "bowl", "loaf pan", "loaf pan", "loaf pan")
    assert batter.states == ("-", "-", "bowl", "loaf pan", "loaf pan", "loaf pan")
    assert eggs.within[3:] == (("batter", "loaf pan"), ("batter", "loaf pan", "oven"), ("batter", "loaf pan"))


def test_a_mixture_is_found_by_an_ingredient_in_it():
    steps = [
        "Put the [eggs i>2] and [milk i>2] in a [bowl v].",
        "Put the [flour i>1] in another [bowl v].",
        "Pour the [egg mixture m>1] into a [pan v].",
    ]
    milk, flour = interpreted(steps, ["milk", "flour"])
    assert (milk.states[-1], flour.states[-1]) == ("pan", "second bowl")


def test_a_measured_reagent_is_a_new_portion():
    steps = ["Put [cells i>2] and [PBS i>2] in a [tube v].", "Put 5 ml of [PBS i>1] in a [flask v]."]
    cells, buffer = interpreted(steps, ["cells", "PBS"])
    assert (cells.states[-1], buffer.states[-1]) == ("tube", "flask")


def test_a_thing_goes_back_to_where_it_came_from():
    steps = [
        "Move the [old fuse i>2] from the [socket v] to a [cup v].",
        "Unwrap the [new fuse i].",
        "Refit the [old fuse i].",
    ]
    old, new = interpreted(steps, ["old fuse", "new fuse"])
    assert (old.states, set(new.states)) == (("socket", "cup", "cup", "socket"), {"?"})


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        (
            "Put the [peanut butter i>1] in a [jar v]. / Put the [butter i>1] in a [pan v].",
            {"peanut butter": ("jar",), "butter": ("pan",)},
        ),
        ("Put the [tea i>1] in a [mug v]. / Pour the [tea i>1] down the [drain l].", {"tea": ("drain",)}),
        (
            "Get a [bowl v]. / Do not add the [salt i>joins], [sugar i>joins] or [yeast i>joins].",
            {"yeast": ()},
        ),
        ("Get a [bowl v]. / Don't forget to add the [eggs i>joins].", {"eggs": ("bowl",)}),
        (
            "Put [rice i>1] in a [pot v]. / Put [peas i>1] in a second [pot v]. / "
            "Add [salt i>1] to the first [pot v].",
            {"salt": ("pot",)},
        ),
        ("Put the [fern i>1] in a [pot v]. / Set the [fern i>1] in the new [pot v].", {"fern": ("new pot",)}),
        ("Put [cells i>1] in a [tube v]. / Resuspend the [cells i>1] in [buffer i].", {"buffer": ("tube",)}),
        (
            "Melt [fat i>1] in a [saucepan v]. / Tip into a [jug v+]. / Return to the [pan v+].",
            {"fat": ("saucepan",)},
        ),
        ("Put [rice i>1] in a [pan or pot v]. / Add [salt i>1] to the [pan v].", {"salt": ("pan or pot",)}),
        (
            "Fry [ham i>1] in a [wok v]. / Remove to a [plate v+]. / Add [leeks i>joins].",
            {"ham": ("plate",), "leeks": ("wok",)},
        ),
        (
            "Put [curry paste i>2] and [peas i>2] in a [pot v]. / "
            "Put [rice i>2] and [salt i>2] in a [pan v]. / Ladle the [curry m>1] into a [bowl v].",
            {"peas": ("curry", "bowl"), "rice": ("pan",)},
        ),
        (
            "Put [cells i>1] in a [tube v]. / Discard the [supernatant p>ends]. / "
            "Move the [pellet p>1] to a [vial v].",
            {"cells": ("vial",)},
        ),
        (
            "Put the first two [ingredients m>1] in a [jug v]. / Chop the [figs i].",
            {"milk": ("jug",), "oats": ("jug",), "figs": (), "salt": ()},
        ),
        ("Put [grit i>1] in the [new pot v]. / Put the [old pot v>1] in a [shed l].", {"grit": ("new pot",)}),
        (
            "Put [beef i>1] in a [Dutch oven v]. / Move to the [oven l+]. / Tip [wine i>1] into the [pot v].",
            {"beef": ("Dutch oven", "oven"), "wine": ("Dutch oven", "oven")},
        ),
        ("Put [eggs i>1] in a [bowl v]. / Pour the [eggs i>1] into the [pan v].", {"eggs": ("pan",)}),
        (
            "Heat [soup i>1] in a [saucepan v]. / Tip into a [jug v+]. / Return [soup i>1] to the [pan v].",
            {"soup": ("saucepan",)},
        ),
        (
            "Fry [ham i>1] in a [wok v]. / Move to a [plate v+]. / Add [leeks i>joins] and cook.",
            {"ham": ("plate",), "leeks": ("wok",)},
        ),
        ("Put [leeks i>1] in a [wok v]. / Pour over the [stock i+].", {"leeks": ("wok",), "stock": ("wok",)}),
        ("Put the [vegetables i>1] in a [wok v].", {"vegetable stock": ()}),
        (
            "Fry [ham i>2] and [garlic i>2] in a [wok v]. / Discard [garlic i>ends]. / Add [rice i>joins].",
            {"garlic": (), "rice": ("wok",)},
        ),
        ("Put the [paper i>1] in a [bag v]. / Throw the [bag v] away.", {"paper": ()}),
        ("Boil the [penne i>1] in a [pot v]. / Tip the [pasta i>1] into a [dish v].", {"penne": ("dish",)}),
        (
            "Spread the [vegetables i>1] on a [tray v].",
            {"leeks": ("vegetables", "tray"), "carrots": ("vegetables", "tray"), "tomato paste": ()},
        ),
        (
            "Put [pork i>2] and [soy i>2] in a [bag v]. / Drain the [pork i]; discard the [marinade m>ends].",
            {"pork": ("bag",), "soy": ()},
        ),
        (
            "Put [cod i>2] and [soy i>2] in a [bag v]. / "
            "Lift the [cod i>2] from the [marinade m] onto a [tray v].",
            {"cod": ("tray",), "soy": ("marinade", "bag")},
        ),
        ("Fill a [jug v]. / Add the [tea i>joins] and discard the [bag v].", {"tea": ("jug",)}),
        (
            "Pour [broth i>1] in a [jug v]. / Pour into a [bottle v>1+] and heat in the [autoclave l].",
            {"broth": ("bottle", "autoclave")},
        ),
        ("Heat a [wok v] until smoking and swirl in the [oil i>0].", {"oil": ("wok",)}),
        (
            "Boil [rice i>1] in a [pot v]. / While the [rice i>2] cooks, put [ham i>2] in a [wok v].",
            {"rice": ("pot",), "ham": ("wok",)},
        ),
        (
            "Put [wax i>1] in a [can v] over a [pan v] of [water i>2]. / Add the [dye i>joins].",
            {"dye": ("can",)},
        ),
        ("Put [soil i>1] in a [tray v]. / Press [seeds i>1] into the [surface v].", {"seeds": ("tray",)}),
        (
            "Put [rice i>1] in a [dish v]. / Mix [nuts i>1] in a [cup v]; scatter over the [rice i>1].",
            {"nuts": ("rice", "dish"), "rice": ("dish",)},
        ),
    ],
)
def test_what_follows_from_the_mentions(text, chains):
    assert {each.name: each.within[-1] for each in interpreted(text.split(" / "), list(chains))} == chains


def test_any_mentions_give_a_whole_grid_in_which_nothing_holds_itself():
    rng, names = (
        np.random.default_rng(0),
        ["egg", "egg mixture", "pan", "big pan", "oven", "ingredients", "fat"],
    )
    for _ in range(300):
        steps = [
            " ".join(
                f"{rng.choice(['the', 'from', 'a', 'into', 'pour', '2', 'or', 'of', 'replace', 'dry'])} "
                f"[{rng.choice(names)} {rng.choice(list('imvpl'))}>{rng.choice([*FATES, *{0, 1, 2} - {at}])}"
                f"{'+' if rng.random() < 0.3 else ''}]"
                for at in range(3)
            )
            for _ in range(6)
        ]
        for each in interpreted(steps, names):
            assert len(each.states) == len(each.within) == 7 and all(each.states)
            assert all(len(chain) < 12 for chain in each.within)
            assert all(
                state in (*chain, "?", "-") for state, chain in zip(each.states, each.within, strict=True)
            )


def test_marked_commands_give_each_word_one_kind_and_a_destination():
    marked = read_marked(MARKED_COMMANDS)
    for procedure, labels in marked:
        assert [len(each.keys) for each in sentences_of(procedure.steps)] == [
            len(own.kinds) for own in labels
        ]
        assert "[" not in "".join(procedure.steps)
        assert all((own.kinds.sum(1) == 1).all() and own.goes.any(1).all() for own in labels)
    procedure, labels = marked[0]
    assert procedure.steps[2].startswith("Sit the lamb in a roasting tin")
    assert labels[2].goes[2].nonzero()[0].tolist() == [len(FATES) + 5, len(FATES) + 6]


def test_a_grid_becomes_labels_for_its_words():
    first, second, third = labels_of([annotated_grid(SOUP)])[0]
    assert first.goes[2].nonzero()[0].tolist() == [len(FATES) + 5]
    assert [KINDS[at] for at in first.kinds[5].nonzero()[0]] == ["vessel"]
    assert [FATES[at] for at in second.goes[2].nonzero()[0]] == ["joins"]
    assert [ENDS[at] for at in third.ends[3].nonzero()[0]] == ["receives"]


@pytest.mark.parametrize(
    ("name", "read", "count"), [("curd", annotated_curd, 260), ("xwlp", annotated_xwlp, 279)]
)
def test_peoples_annotations_give_each_word_a_right_answer(name, read, count, public):
    annotated = read(public(name))
    assert len(annotated) == count and all(len(own.steps) == len(own.procedure.steps) for own in annotated)
    labels = [each for own in labels_of(annotated[::5]) for each in own]
    assert all(table.any(1).all() for each in labels for table in vars(each).values())
    assert sum((~each.goes[:, 0]).any() for each in labels) > len(labels) / 5


def test_the_network_learns_a_grid_and_keeps_it_when_saved(tiny_encoder, tmp_path):
    torch.manual_seed(0)
    model = WorldModel(WorldConfig(base=str(tiny_encoder), layers=1, folds=2))
    vectors, rain = model.read(SOUP.procedure), Procedure(("Rain falls.", "The water rises."))
    examples = list(zip(vectors, labels_of([annotated_grid(SOUP)])[0], strict=True))
    for seed, head in enumerate(model.heads.members):
        head.standardise(vectors)
        train_head(head, examples, 80, seed, Speed(), tmp_path)
    fit_style(model, [SOUP.procedure], [rain])
    save_world(model, tmp_path, {})
    loaded = load_world(tmp_path)
    assert loaded.track(*SOUP.query) == SOUP
    assert loaded.is_commands(SOUP.procedure) and not loaded.is_commands(rain)

    (tmp_path / "head.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        load_world(tmp_path)
    (tmp_path / "clmsm.json").write_text('{"format": "world model", "format_version": 1, "settings": {}}')
    with pytest.raises(InputError, match=r"clmsm\.json is damaged"):
        load_world(tmp_path)


def test_the_picture_draws_lines_together_while_they_share_a_vessel():
    def entity(name, *states):
        return {"name": name, "states": states, "within": [[] if own == "?" else [own] for own in states]}

    entities = [entity("a", "?", "pot", "pot"), entity("b", "?", "cup", "cup"), entity("c", "?", "?", "pot")]
    picture = flow({"steps": ["One.", "Two."], "entities": entities})
    assert [name for name, *_ in picture["lines"]] == ["a", "c", "b"]
    last = {name: int(re.findall(r" (\d+)h", path)[-1]) for name, _, _, path in picture["lines"]}
    assert last["c"] - last["a"] == 4 < last["b"] - last["c"]
    assert sorted(label for label, *_ in picture["boxes"]) == ["cup", "pot", "pot"]
    assert flow({"steps": ["One."], "entities": [entity("a", "?", "?")]}) is None


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        (
            "Pour the medium into the bottle. / Add the serum. / Put the bottle in the fridge.",
            {"medium": ["bottle", "fridge"], "serum": ["bottle", "fridge"]},
        ),
        ("Simmer the beef in a pot. / Mix flour and water; stir into the sauce.", {"beef": ["pot"]}),
        ("Put the oil in a jug. / Put an empty dish in the oven.", {"oil": ["jug"]}),
        (
            "Put the rice in one pot. / Put the peas in another pot.",
            {"rice": ["pot"], "peas": ["second pot"]},
        ),
        ("Put the beets in a glass jar. / Press the beets down in the jar.", {"beets": ["glass jar"]}),
        (
            "Put the oil in a small jug. / Put the milk in a large jug.",
            {"oil": ["small jug"], "milk": ["large jug"]},
        ),
        (
            "Transform the vector into competent cells. / Plate the cells on agar.",
            {"vector": ["competent cells", "agar"]},
        ),
        ("Grill the lamb on a rack. / Serve with bread.", {"bread": []}),
        ("Put the oats in a bowl. / Don't add the sugar.", {"sugar": []}),
        ("Put the nails in a crate. / Carry the crate to the shed.", {"nails": ["crate", "shed"]}),
        ("Put the oats in a pan or pot. / Add the milk.", {"milk": ["pan or pot"]}),
        ("Pipette the DNA into a clean 1.5 ml tube.", {"DNA": ["clean 1.5 ml tube"]}),
        ("Thaw the wash buffer (Acme Cat. 77).", {"wash buffer": []}),
        ("Melt the butter in a bowl set over a pan of simmering water.", {"butter": ["bowl", "pan"]}),
        (
            "Put the salt in a flask. / Add the water and warm on a hot plate.",
            {"water": ["flask", "hot plate"]},
        ),
        ("Put the dough in a tin. / Bake. / Cool in the tin on a rack.", {"dough": ["tin", "rack"]}),
        ("Put the dough in a tin. / Cool in tin on rack. / Turn out onto the rack.", {"dough": ["rack"]}),
    ],
)
def test_the_shipped_model_on_small_cases(text, chains, shipped_base):
    entities = track(text.split(" / "), list(chains)).to_dict()["entities"]
    assert {each["name"]: each["within"][-1] for each in entities} == chains


def test_the_list_gives_the_entities_and_all_of_them_are_reached(shipped_base):
    record = {
        "ingredients": ["300 g oats", "1 tsp salt", "2 eggs"],
        "steps": ["Mix all the ingredients in a bowl."],
    }
    result = track(record)
    assert {each.name: each.states[1] for each in result.tracks} == dict.fromkeys(
        ("oats", "salt", "eggs"), "bowl"
    )
    assert "<svg" in result.to_html() and "<script" not in result.to_html()


@pytest.mark.parametrize(
    "name",
    ["egg", "whole wheat flour", "prepared white cream-style horseradish", "DMEM WITH HEPES", "mushroom"],
)
def test_the_picture_has_room_for_names_in_a_wide_font(name):
    entity = {"name": name, "states": ["?", name], "within": [[], [name]]}
    picture = flow({"steps": ["Mix."], "entities": [entity]})
    (shown, *_), (label, start, *_) = picture["lines"][0], picture["boxes"][0]

    def width(text, size, weight):
        font = FontProperties(family="DejaVu Sans", size=size, weight=weight)
        return TextPath((0, 0), text, prop=font).get_extents().x1

    assert width(shown, 12, "bold") <= picture["left"]
    assert start + width(label, 11, "normal") <= picture["width"]
