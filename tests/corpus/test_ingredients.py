import pytest

from clmsm_lib.data.ingredients import listed_names


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("2 (15 oz) cans black beans, drained", "black beans"),
        ("Salt and pepper to taste", "salt|pepper"),
        ("Salt, pepper, and paprika", "salt|pepper|paprika"),
        ("½ tsp. baking soda", "baking soda"),
        ("2 x 400g tins of tomatoes", "tomatoes"),
        ("4 cloves", "cloves"),
        ("1-2 cloves garlic, minced", "garlic"),
        ("1 cup plus 2 tablespoons flour", "flour"),
        ("1 cup half and half", "half and half"),
        ("Zest and juice of 1 lemon", "lemon"),
        ("Flour: 200 g", "flour"),
        ("Garnish: parsley", "parsley"),
        ("Accompaniment: sour cream", "sour cream"),
        ("1⁄3 cup lentils", "lentils"),
        (".25 oz yeast", "yeast"),
        ('3" stick of cinnamon', "cinnamon"),
        ("2 -3 tsp miso", "miso"),
        ("300ml/10floz cider", "cider"),
        ("One 3-to 4-pound duck", "duck"),
        ("Heaping 1/2 cup oats", "oats"),
        ("3 rounded teaspoons cocoa", "cocoa"),
        ("2 thin slices ginger", "ginger"),
        ("small bunch chives", "chives"),
        ("Pinch of nutmeg", "nutmeg"),
        ("splash vinegar", "vinegar"),
        ("80 g millet (hulled (not puffed))", "millet"),
        ("1 leek (white part only", "leek"),
        ("2 firm, tart apples", "tart apples"),
        ("1 lb boneless, skinless chicken thighs", "skinless chicken thighs"),
        ("1 egg white, room temperature", "egg white"),
        ("1 carrot finely grated", "carrot"),
        ("1 tbsp toasted sesame seed", "toasted sesame seed"),
        ("50 mM Tris-HCl (Acme Cat. 1234)", "Tris-HCl"),
        ("500 mL LB medium", "LB medium"),
        ("5 U/µL Taq polymerase", "Taq polymerase"),
        ("N,N-dimethylformamide", "N,N-dimethylformamide"),
        ("M4 screws x 6", "M4 screws"),
        ("Box cutter", "box cutter"),
        ("250 ml", ""),
        ("For the sauce:", ""),
        ("Special equipment: eight ramekins", ""),
        ("*Available at Asian markets", ""),
    ],
)
def test_a_name_has_no_amount_and_no_remark(line, names):
    assert "|".join(listed_names([line])) == names
