"""bertviz's interactive views of attention, drawn with no network."""

import html
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Literal

import bertviz
from IPython.display import HTML
from torch import Tensor

from clmsm_lib.errors import InputError

LIBRARIES = {"xstatic.pkg.jquery": "jquery.min.js", "xstatic.pkg.d3": "d3.js"}
# bertviz asks require.js for the two libraries, and d3 for a palette by its name in later releases.
GLUE = """
const require = {config() {}}, requirejs = (names, draw) => draw(jQuery, d3);
d3.schemeCategory10 = d3.scale.category10().range();
"""
HEAD = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline';
    style-src 'unsafe-inline'">
"""


def bertviz_page(
    attention: Sequence[Tensor],
    tokens: Sequence[str],
    kind: Literal["head", "model"],
    layer: int = 0,
    head: int = 0,
) -> str:
    """A page that loads nothing, from one [1, heads, T, T] a layer. A head view opens at the given head."""
    if not attention:
        raise InputError('No attention. Use attn_implementation="eager" and output_attentions=True.')
    layers, heads = len(attention), attention[0].shape[1]
    if layer not in range(layers) or head not in range(heads):
        raise InputError(f"There is no layer {layer}, head {head} among {layers} layers of {heads} heads.")
    weights = [each.cpu().double().round(decimals=3) for each in attention]
    # The tokens land in a script as JSON. A noncharacter stands in for "<" until it can be escaped there.
    words = [token.replace("<", "\uffff") for token in tokens]
    options = {"layer": layer, "heads": [head]} if kind == "head" else {"display_mode": "light"}
    view = getattr(bertviz, f"{kind}_view")(weights, words, html_action="return", **options).data
    view = re.sub(r"<script src=.*?</script>", "", view).replace(r"\uffff", r"\u003c")
    scripts = [(files(package) / "data" / name).read_text("utf-8") for package, name in LIBRARIES.items()]
    return HEAD + "".join(f"<script>{script}</script>\n" for script in (*scripts, GLUE)) + view


def framed(page: str, height: int) -> HTML:
    """The page as a cell's output, kept apart from Jupyter's own. The output holds the whole page."""
    style = f"width: 100%; height: {height}px; border: 0; background: white"
    frame = f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
    return HTML(f"<div>{frame}</div>")  # IPython warns about a bare frame
