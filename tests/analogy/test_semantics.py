import pytest

from clmsm_lib.analogy.ontology import Ontology
from clmsm_lib.analogy.semantics import forms_in, stated_place, written


def chains(semantics, who=0):
    """The verb and the chain of each way in which an event reaches a participant."""
    return {
        (reading.sense.partition("/")[0], reading.chains[mention])
        for reading in semantics.readings
        for mention in semantics.mentions[who]
        if mention in reading.arguments
    }


@pytest.mark.parametrize(
    ("sentence", "participant", "expected"),
    [
        ("Roots absorb water from the soil.", "water", {("absorb", "Theme")}),
        ("The water is absorbed by the roots.", "water", {("absorb", "Theme")}),
        ("The water is absorbed by the roots.", "root", {("absorb", "Agent")}),
        ("Trucks pick up the bags.", "bag", {("pick_up", "Theme")}),
        ("Plants absorb water and minerals.", "minerals", {("absorb", "Theme")}),
        ("The steam rises and forms a cloud.", "steam", {("rise", "Theme"), ("form", "Agent")}),
        ("Lava comes out of the volcano.", "volcano", {("come", "from")}),
        ("Pieces of rock fall.", "rock", {("fall", "Theme.of")}),
        ("Bees collect nectar that contains sugar.", "nectar", {("collect", "Theme"), ("contain", "Agent")}),
        ("Clouds form.", "clouds", {("form", "Theme")}),
        ("The plant flowers.", "plant", {("flower", "Theme")}),
        ("Heat oil in a skillet.", "oil", {("heat", "Theme")}),
        ("Place chicken in a baking dish.", "chicken", {("place", "Theme")}),
        ("The iron starts to rust.", "rust", {("rust", "namesake")}),
        ("The seeds are not digested.", "seeds", set()),
    ],
)
def test_participants_get_their_roles(read, sentence, participant, expected):
    assert chains(*read([sentence], [participant])) == expected


def test_senses_conflict_and_carry_their_own_roles(read):
    general = {"soak/take": ["take"], "soak/learn": ["learn"], "soak/rest": ["rest"]}
    frames = {"take": ("Goal", "Theme", ""), "learn": ("Recipient", "Theme", ""), "rest": ("", "", "Theme")}
    (semantics,) = read(["The roots soak the water."], ontology=Ontology("test", general, frames))
    take, goal, theme, recipient = forms_in(
        "(isa soak-3 soak/take) (Goal soak-3 root-2) (Theme soak-3 water-5) (Recipient soak-3 root-2)"
    )
    assert [reading.sense for reading in semantics.readings] == ["soak/take", "soak/learn"]
    assert semantics.consistent([take, goal, theme])
    assert not semantics.consistent([take, recipient])
    assert (semantics.conflicts(take), semantics.conflicts(theme)) == (2, 0)


def test_a_phrase_after_the_object_may_attach_to_either(read):
    (semantics,) = read(["The glands produce enzymes for digestion."])
    ((to_verb, to_noun),) = semantics.attachments
    assert written(to_verb + to_noun) == "(for produce-3 digestion-6) (for enzyme-4 digestion-6)"
    assert not semantics.consistent(to_verb + to_noun)


def test_a_noun_names_the_participant_that_it_resembles_most(read):
    steps = ["The water becomes water vapor.", "The vapor rises.", "Tiny droplets fall."]
    found = [step.mentions for step in read(steps, ["water", "water vapor", "rain ; droplet"])]
    assert found == [(("water-2",), ("vapor-5",), ()), ((), ("vapor-2",), ()), ((), (), ("droplet-2",))]


def test_pronouns_agree_and_missing_subjects_are_supplied(read):
    steps = read(
        ["The river carries stones.", "They sink.", "The river bends.", "Goes to the sea."],
        ["river", "stones"],
    )
    assert [[bool(own) for own in step.mentions] for step in steps[1::2]] == [[False, True], [True, False]]


def test_stated_places(read):
    steps = read(["The seed is in the soil.", "The seed in the pot swells.", "The seed swells."], ["seed"])
    assert [stated_place(step, 0) for step in steps] == ["soil", "pot", "?"]
