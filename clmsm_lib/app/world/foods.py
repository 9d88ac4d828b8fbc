"""Which foods a general word covers, as `the pasta` covers spaghetti."""

from collections.abc import Iterable

from clmsm_lib.app.world.sentences import content_of, words

_BERRIES = "strawberry raspberry blueberry blackberry cranberry cherry currant gooseberry"
_PASTA = (
    "spaghetti macaroni penne linguine fettuccine tagliatelle rigatoni fusilli farfalle orzo ziti rotini "
    "orecchiette pappardelle bucatini vermicelli ravioli tortellini gnocchi lasagna noodle pasta"
)
_GREENS = "spinach kale chard lettuce arugula rocket cabbage watercress collard escarole romaine"
_VEGETABLES = (
    f"{_GREENS} onion shallot leek carrot celery potato parsnip turnip beet zucchini courgette eggplant "
    "aubergine squash pumpkin broccoli cauliflower asparagus mushroom pea corn fennel tomato cucumber bell"
)
_SORTS = {
    "pasta noodles": _PASTA,
    "cheese": "cheddar parmesan parmigiano pecorino mozzarella feta gruyere gruyère ricotta brie gouda",
    "fish": "salmon cod haddock halibut trout tuna tilapia bass snapper sole mackerel swordfish catfish",
    "seafood shellfish": "shrimp prawn scallop mussel clam squid crab lobster",
    "meat": "beef steak pork lamb veal venison chicken turkey duck sausage mince brisket chuck sirloin",
    "bird": "chicken turkey duck goose hen",
    "berries": _BERRIES,
    "fruit": f"{_BERRIES} apple pear peach plum apricot nectarine banana mango pineapple rhubarb fig",
    "greens": _GREENS,
    "vegetables veg veggies": _VEGETABLES,
    "herbs": "basil thyme parsley rosemary sage dill mint cilantro chive oregano tarragon marjoram",
    "spices": "cinnamon nutmeg cumin coriander paprika turmeric cardamom allspice cayenne",
    "nuts": "walnut almond pecan hazelnut cashew peanut pistachio",
    "yolks whites": "egg",
}
_MEMBERS = {key: words(members) for names, members in _SORTS.items() for key in words(names)}
_MADE_FROM = words(
    "stock broth bouillon sauce paste puree oil butter milk juice extract powder vinegar jam flour"
)


def covered_by(general: str, names: Iterable[str]) -> list[str]:
    """`general` is a word's key. Chicken stock is no meat."""
    members = _MEMBERS.get(general, frozenset())
    return [
        name
        for name in (names if members else ())
        if members.intersection(own := content_of(name)) and _MADE_FROM.isdisjoint(own)
    ]
