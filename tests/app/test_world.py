"""The world model: its labels, its plain code on given mentions, and the shipped network."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from clmsm_lib import Grid, InputError, Procedure, Track, shipped, track
from clmsm_lib.app.labelled import MARKED_COMMANDS, labelled_grids
from clmsm_lib.app.world.annotations import ANNOTATED
from clmsm_lib.app.world.entities import followed, mentions_naming
from clmsm_lib.app.world.interpreter import Interpreter
from clmsm_lib.app.world.labels import ENDS, FATES, KINDS, labels_of
from clmsm_lib.app.world.linking import fit_style, train_linker
from clmsm_lib.app.world.marked import read_marked
from clmsm_lib.app.world.mentions import Mention
from clmsm_lib.app.world.reader import ReaderConfig
from clmsm_lib.app.world.roles import annotated_grid
from clmsm_lib.app.world.sentences import sentences_of
from clmsm_lib.app.world.tracker import WorldModel, load_world, save_world
from clmsm_lib.app.world.training import Trainer, train_adapters, train_heads
from clmsm_lib.config import Speed

SOUP = Grid(
    Procedure(("Put the leeks in a pot.", "Add the stock.", "Pour into a bowl.")),
    (Track("leeks", ("?", "pot", "pot", "bowl")), Track("stock", ("?", "?", "pot", "bowl"))),
)


def plainly(decision):
    """Stands in for the linker: a name means its last namesake, and the rest is what was handled last."""
    mention = decision.mention
    fitting = decision.candidates if decision.ask in ("joins", "gets") else []
    if decision.ask == "means":
        fitting = [each for each in decision.candidates if mention.head in (m.head for m in each.mentions)]
        if mention.kind == "mixture":
            fitting += [each for each in decision.candidates if each.kind == "mixture"]
    if decision.ask == "gets":
        fitting = [each for each in fitting if each.is_stuff and each is each.whole]
    return [float(each is next(iter(fitting), None)) for each in (None, *decision.candidates)]


def interpreted(steps, entities, decide=plainly):
    """A mention is written [words kind], with >fate or >number for where it goes.

    It may then have + if it receives, - if it gives, or ! if it moves alone.
    """
    marked = r"\[([^]]+) ([imvpl])(?:>(\w+))?([-+!]?)\]"
    kinds = {"i": "ingredient", "m": "mixture", "v": "vessel", "p": "part", "l": "place"}
    sentences, text = sentences_of([re.sub(marked, r"\1", own) for own in steps]), []
    for step, sentence in zip(steps, sentences, strict=True):
        text.append([])
        for found in re.finditer(marked, step):
            name, kind, goes, flag = found.groups()
            first = len(re.findall(r"[\w']+|[^\w\s]", re.sub(marked, r"\1", step[: found.start()])))
            last = first + name.count(" ")
            chances = dict.fromkeys(FATES, 0) | {int(goes) if (goes or "").isdigit() else goes or "stays": 1}
            own = {each: float(each == kinds[kind]) for each in kinds.values()}
            flags = flag == "+", flag == "-", flag != "!"
            text[-1].append(Mention(sentence, first, last, sentence.keys[last], own, chances, *flags, None))
    meant, mentions = Interpreter(text, {}, decide).meant, [each for own in text for each in own]
    return [followed(name, mentions_naming(name, mentions), meant, len(steps)) for name in entities]


def test_contents_travel_in_their_mixture_and_their_vessel():
    steps = [
        "Beat the [eggs i>1] in a [bowl v].",
        "Add the [milk i>joins].",
        "Pour the [batter m>1] into a [loaf pan v].",
        "Bake in the [oven l+].",
        "Take the [pan v>leaves] from the [oven l-].",
    ]
    eggs, milk, batter = interpreted(steps, ["eggs", "milk", "batter"])
    assert milk.states == ("?", "?", "bowl", "loaf pan", "loaf pan", "loaf pan")
    assert batter.states == ("-", "-", "bowl", "loaf pan", "loaf pan", "loaf pan")
    assert eggs.within[3:] == (("batter", "loaf pan"), ("batter", "loaf pan", "oven"), ("batter", "loaf pan"))


def test_an_entity_is_followed_into_its_latest_portion():
    steps = ["Put [cells i>2] and [PBS i>2] in a [tube v].", "Put 5 ml of [PBS i>1] in a [flask v]."]
    cells, buffer = interpreted(steps, ["cells", "PBS"], lambda own: [1] + [0] * len(own.candidates))
    assert (cells.states[-1], buffer.states[1:]) == ("tube", ("tube", "flask"))


def test_a_confidence_is_the_chance_of_every_decision_that_the_place_rests_on():
    def unsure(decision):
        """The options at one site add up, so only a choice of none counts against the answer."""
        chances = 0.8 * np.array(plainly(decision))
        return chances + 0.2 * (np.arange(len(chances)) == 0)

    steps = ["Put [rice i>1] in a [pot v].", "Add [peas i>joins].", "Tip into a [dish v+]."]
    assert interpreted(steps, ["peas"], unsure)[0].confidences[1:] == pytest.approx((0.8, 0.64))


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        (
            "Get a [bowl v]. / Do not add the [salt i>joins], [sugar i>joins] or [yeast i>joins].",
            {"yeast": ()},
        ),
        ("Get a [bowl v]. / Don't forget to add the [eggs i>joins].", {"eggs": ("bowl",)}),
        ("Get a [bowl v]. / Do not stir, but add the [eggs i>joins].", {"eggs": ("bowl",)}),
        ("Put [rice i>1] in a [pot v]. / Put [peas i>1] in another [pot v].", {"peas": ("second pot",)}),
        ("Put [cells i>1] in a [tube v]. / Resuspend the [cells i>1] in [buffer i].", {"buffer": ("tube",)}),
        (
            "Put [grit i>1] in the [new pot v]. / Put the [old pot v>1] in a [shed l].",
            {"grit": ("new pot",)},
        ),
        (
            "Put [cod i>2] and [oil i>2] in a [pan v]. / Put the remaining [oil i>1] in a [jug v].",
            {"cod": ("pan",), "oil": ("jug",)},
        ),
        ("Put [cod i>1] in a [pan v]. / Lift out the [cod i>leaves] and throw it away.", {"cod": ()}),
        ("Put [cod i>1] in a [pan v]. / Discard the [cod i].", {"cod": ()}),
        ("Throw the [peas i>1] into a [pan v].", {"peas": ("pan",)}),
        ("Put the [paper i>1] in a [bag v]. / Throw the [bag v>ends] away.", {"paper": ()}),
        (
            "Put [pork i>2] and [soy i>2] in a [bag v]. / Discard the [marinade m>ends]. / Dry the [pork i].",
            {"pork": ("bag",), "soy": ()},
        ),
        (
            "Put [cod i>2] and [soy i>2] in a [bag v]. / "
            "Lift the [cod i>2] from the [marinade m-] onto a [tray v].",
            {"cod": ("tray",), "soy": ("marinade", "bag")},
        ),
        (
            "Fry [ham i>2] and [leeks i>2] in a [wok v]. / Move the [ham i>1!] to a [plate v].",
            {"ham": ("plate",), "leeks": ("wok",)},
        ),
        ("Put [rice i>1] in a [dish v]. / Tip [nuts i>1] over the [rice i].", {"nuts": ("rice", "dish")}),
        ("Add [DNA i>1] to [cells i]. / Put the [cells i>1!] in a [vial v].", {"DNA": ("cells", "vial")}),
        (
            "Put [buns i>1] in a [tin v]. / Bake in the [oven l+]. / Take from the [oven l-].",
            {"buns": ("tin",)},
        ),
    ],
)
def test_what_follows_from_the_mentions(text, chains):
    assert {each.name: each.within[-1] for each in interpreted(text.split(" / "), list(chains))} == chains


def test_any_mentions_and_decisions_give_a_whole_grid_in_which_nothing_holds_itself():
    rng = np.random.default_rng(0)
    names = ["egg", "egg mixture", "pan", "big pan", "oven", "ingredients", "fat"]

    def mention(at):
        goes, flag = rng.choice([*FATES, *{0, 1, 2} - {at}]), rng.choice(["", "", "+", "-", "!"])
        before = rng.choice(["the", "a", "in", "not"], p=[0.4, 0.3, 0.25, 0.05])
        return f"{before} [{rng.choice(names)} {rng.choice(list('imvpl'))}>{goes}{flag}]"

    for _ in range(300):
        steps = [" ".join(map(mention, range(3))) for _ in range(6)]
        for each in interpreted(steps, names, lambda own: rng.dirichlet(np.ones(len(own.features)))):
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


@pytest.mark.parametrize(("name", "count"), [("curd", 260), ("xwlp", 279), ("openpi", 639)])
def test_peoples_annotations_give_each_word_a_right_answer(name, count, public):
    annotated = ANNOTATED[name](public(name))
    assert len(annotated) == count and all(len(own.steps) == len(own.procedure.steps) for own in annotated)
    labels = [each for own in labels_of(annotated[::5]) for each in own]
    assert all(table.any(1).all() for each in labels for table in vars(each).values())
    assert sum((~each.goes[:, 0]).any() for each in labels) > len(labels) / 5


def test_a_linked_phrase_stands_for_all_that_went_into_it(tmp_path):
    sentences = ["mix oats and figs .", "chill the dough .", "slice the log ."]
    oats, figs, dough, log = [[1, 1]], [[3, 3]], [[6, 7]], [[10, 11]]
    record = {
        "doc_key": "1",
        "sentences": [each.split() for each in sentences],
        "Coreference": [[log, []]],
        "Transformed": [[log, dough]],
        "Ingredient_without-state-change_associated": [[dough, oats]],
        "Ingredient_with-state-change_associated": [[dough, figs]],
    }
    (tmp_path / "train.english.jsonlines").write_text(json.dumps(record))
    (recipe,) = ANNOTATED["reciperef"](tmp_path)
    assert recipe.procedure.steps[2] == "Slice the log."
    assert recipe.members[next(iter(recipe.steps[2]))] == set(recipe.steps[0]) == {str(oats), str(figs)}


def test_the_networks_learn_a_grid_and_keep_it_when_saved(tiny_encoder, tmp_path):
    torch.manual_seed(0)
    model = WorldModel(ReaderConfig(base=str(tiny_encoder), layers=2, adapted=1, heads=2))
    annotated, rain = annotated_grid(SOUP), Procedure(("Rain falls.", "The water rises."))
    data, trainer = [(SOUP.procedure, labels_of([annotated])[0])], Trainer(Speed(), tmp_path)
    train_heads(model.reader, data, 80, {}, trainer)
    frozen = model.read(SOUP.procedure).vectors[0]
    train_adapters(model.reader, data, 5, {}, trainer)
    assert not torch.allclose(frozen, model.read(SOUP.procedure).vectors[0])
    train_linker(model, [(annotated, model.read(SOUP.procedure))], 60, trainer)
    fit_style(model, [model.read(SOUP.procedure)], [model.read(rain)])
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


def missed(*case):
    return pytest.param(*case, marks=pytest.mark.xfail(strict=True, reason="the shipped model gets it wrong"))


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
        ("Mix the flour and the milk in a bowl. / Peel and dice the carrots.", {"carrots": []}),
        ("Put the oats in a bowl. / Don't add the sugar.", {"sugar": []}),
        ("Put the nails in a crate. / Carry the crate to the shed.", {"nails": ["crate", "shed"]}),
        ("Put the oats in a pan or pot. / Add the milk.", {"milk": ["pan or pot"]}),
        ("Pipette the DNA into a clean 1.5 ml tube.", {"DNA": ["clean 1.5 ml tube"]}),
        ("Thaw the wash buffer (Acme Cat. 77).", {"wash buffer": []}),
        ("Put the dough in a tin. / Bake. / Cool in the tin on a rack.", {"dough": ["tin", "rack"]}),
        ("Put the dough in a tin. / Cool in tin on rack. / Turn out onto the rack.", {"dough": ["rack"]}),
        missed(
            "Transform the vector into competent cells. / Plate the cells on agar.",
            {"vector": ["competent cells", "agar"]},
        ),
        missed("Grill the lamb on a rack. / Serve with bread.", {"bread": []}),
        missed("Melt the butter in a bowl set over a pan of simmering water.", {"butter": ["bowl", "pan"]}),
        missed(
            "Put the salt in a flask. / Add the water and warm on a hot plate.",
            {"water": ["flask", "hot plate"]},
        ),
    ],
)
def test_the_shipped_model_on_small_cases(text, chains, shipped_base):
    entities = track(text.split(" / "), list(chains)).to_dict()["entities"]
    assert {each["name"]: each["within"][-1] for each in entities} == chains


@pytest.mark.parametrize(
    ("text", "is_commands"),
    [
        ("Pour the water into the kettle. / Put the leaves in the teapot. / Pour the water into it.", True),
        ("Heat the water. / Pour the water into the cup.", True),
        ("Put the battery in the charger. / Take the battery out.", True),
        ("Move the sand to the river.", True),
        ("Water flows downhill.", False),
        ("Bees collect nectar. / The nectar becomes honey.", False),
    ],
)
def test_commands_are_told_by_their_wording_and_not_by_their_topic(text, is_commands, shipped_base):
    model = load_world(shipped.folder("tracker") / "world")
    assert model.is_commands(Procedure(tuple(text.split(" / ")))) == is_commands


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


def test_the_readmes_banana_bread(shipped_base):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    result = track(re.search(r"# Banana bread.*?(?=^END)", readme, re.DOTALL | re.MULTILINE)[0])
    wet, dry = ("large bowl", "large bowl", "loaf pan"), ("small bowl", "large bowl", "loaf pan")
    assert [each.states[3:6] for each in result.tracks] == [wet, wet, wet, dry, dry]
    assert {each.within[-1][-3:] for each in result.tracks} == {("batter", "loaf pan", "oven")}


def test_an_answer_does_not_depend_on_the_other_entities(shipped_base):
    """Beside the labelled entities are any words of the text, and names that it lacks."""
    rng, model = np.random.default_rng(0), load_world(shipped.folder("tracker") / "world")
    for grid in labelled_grids("dev", "idiomatic")[:8]:
        reading, words = model.read(grid.procedure), " ".join(grid.procedure.steps).split()
        names = list(dict.fromkeys([*grid.entities, *map(str, rng.choice(words, 4)), "penne", "saffron"]))
        together = model.track(grid.procedure, names, reading).tracks
        some = rng.permutation(len(names))[:4]
        apart = model.track(grid.procedure, [names[at] for at in some], reading).tracks
        assert [vars(each) for each in apart] == [vars(together[at]) for at in some]
