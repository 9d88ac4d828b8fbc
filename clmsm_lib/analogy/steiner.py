"""The second stage of making a case: the fewest further forms that tie the matched ones together."""

from collections.abc import Iterator, Sequence

from clmsm_lib.analogy.logic import ISA, Form, Semantics, variables

LONGEST_BRANCH = 3


def steiner_tree(root: str, matched: Sequence[Form], semantics: Semantics) -> tuple[Form, ...] | None:
    """The matched forms, then a smallest conflict-free set of relations that joins their variables to `root`.

    A tree is a union of paths from its root, so trying every path to every variable is exact, for trees
    no deeper than `LONGEST_BRANCH`. Returns `None` if there is no such tree.
    """
    relations = [form for form in semantics.forms if form[0] != ISA]

    def paths(visited: tuple[str, ...], goal: str) -> Iterator[tuple[Form, ...]]:
        if visited[-1] == goal:
            yield ()
        elif len(visited) <= LONGEST_BRANCH:
            for form in relations:
                for near, far in (form[1:], form[:0:-1]):
                    if near == visited[-1] and far not in visited:
                        yield from ((form, *rest) for rest in paths((*visited, far), goal))

    trees = [tuple(matched)]
    for terminal in dict.fromkeys(variable for form in matched for variable in variables(form)):
        branches = list(paths((root,), terminal))
        grown = dict.fromkeys(tuple(dict.fromkeys(tree + branch)) for tree in trees for branch in branches)
        trees = [tree for tree in grown if semantics.consistent(tree)]
    return min(trees, key=len, default=None)
