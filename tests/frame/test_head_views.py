"""bertviz's pages carry their own scripts, and show a token as the text that it is."""

import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch

from clmsm_lib import InputError
from clmsm_lib.report.head_views import bertviz_page, framed

TOKENS = ["<s>", "</script><b>bold</b>", "<!--<script>", '"&amp;é\\', "<script src=x></script>"]
ATTENTION = tuple(torch.rand(2, 1, 3, 5, 5, requires_grad=True).softmax(-1))
both_kinds = pytest.mark.parametrize("kind", ["head", "model"])


class Elements(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.found: list[tuple[str, dict]] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list) -> None:
        self.found.append((tag, dict(attrs)))


def parameters(page: str) -> dict:
    """What bertviz's script is given to draw."""
    return json.JSONDecoder().raw_decode(page.partition("const params = ")[2])[0]


@both_kinds
def test_a_page_holds_its_libraries_and_loads_nothing(kind):
    page = bertviz_page(ATTENTION, TOKENS, kind)
    assert not any({"src", "href"} & set(attributes) for _, attributes in Elements(page).found)
    assert "default-src 'none'" in page
    # From d3 6 on, a listener is given other arguments than bertviz expects.
    assert page.index("jQuery v") < page.index('version: "3.') < page.index("requirejs([")


@both_kinds
def test_a_token_stays_text(kind):
    page = bertviz_page(ATTENTION, TOKENS, kind)
    assert parameters(page)["attention"][0]["left_text"] == TOKENS
    assert page.count("</script") == 4 and "<!--" not in page and "<b>" not in page


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_head_view_opens_at_the_given_head_with_the_given_weights(dtype):
    attention = [layer.to(dtype) for layer in ATTENTION]
    given = parameters(bertviz_page(attention, TOKENS, "head", layer=1, head=2))
    assert (given["layer"], given["heads"]) == (1, [2])
    assert torch.allclose(
        torch.tensor(given["attention"][0]["attn"]), torch.cat(attention).float(), atol=1e-3
    )


@pytest.mark.parametrize("layer, head", [(2, 0), (0, 3), (0, -1)])
def test_a_head_that_the_model_lacks_is_refused(layer, head):
    with pytest.raises(InputError, match="2 layers of 3 heads"):
        bertviz_page(ATTENTION, TOKENS, "head", layer, head)


@pytest.mark.parametrize("attention", [None, ()])
def test_a_forward_pass_that_kept_no_attention_is_explained(attention):
    with pytest.raises(InputError, match="eager"):
        bertviz_page(attention, TOKENS, "head")


@pytest.mark.filterwarnings("error")
def test_a_frame_holds_the_page_in_a_sandbox():
    page = '<p title="&amp;">é</p></iframe>'
    attributes = dict(Elements(framed(page, 321).data).found)["iframe"]
    assert attributes["srcdoc"] == page and attributes["sandbox"] == "allow-scripts"
    assert "height: 321px" in attributes["style"]


def test_no_notebook_is_committed_with_a_framed_page():
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        pytest.skip("not a clone")
    command = ["git", "grep", "--cached", "--name-only", "srcdoc=", "--", "notebooks"]
    found = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
    assert not found, "Clear the outputs of the cells that show bertviz: they hold other projects' scripts."
