import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from clmsm_lib.config import KEY_VARIABLE, PROFILES, LlmSettings, load_settings
from clmsm_lib.data.sample import sample_processes
from clmsm_lib.errors import InputError
from clmsm_lib.pipeline.run import Run
from clmsm_lib.pipeline.stages.llm import few_shot
from clmsm_lib.pipeline.stages.tracking import propara
from clmsm_lib.tracking import endpoint, llm

KEY = "made-up-key-4711"
ANSWERS = {llm.question(g.procedure, g.entities): llm.answer(g) for g in sample_processes("test")}
REFUSALS = {
    "max_tokens": "This model has no max_tokens. Give max_completion_tokens.",
    "temperature": "This model takes only its default temperature.",
}


class Service(BaseHTTPRequestHandler):
    """Follows the server's script, and then answers from the gold grids. It always quotes the key back."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], request))
        step = self.server.script.pop(0) if self.server.script else 200
        if step == "hang":
            self.server.finished.wait(5)
        if step in ("hang", "drop"):
            return
        content = (
            f"{ANSWERS.get(request['messages'][-1]['content'], 'Hello')}\n{self.headers['Authorization']}"
        )
        choice = {"message": {"content": content}, "finish_reason": "stop"}
        if isinstance(step, dict):
            choice, step = choice | step, 200
        body = "<html>" if step == "html" else json.dumps({"choices": [choice]})
        if refused := [name for name in self.server.refused if name in request]:
            body, step = json.dumps({"error": {"message": REFUSALS[refused[0]], "param": refused[0]}}), 400
        self.send_response(200 if step == "html" else step)
        if step == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.requests, server.script, server.waits, server.finished = [], [], [], threading.Event()
        server.refused = []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv(KEY_VARIABLE, KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(endpoint, "time", SimpleNamespace(sleep=server.waits.append))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.finished.set()
        server.shutdown()


def ask(server, **settings):
    messages = [{"role": "user", "content": "Hi"}]
    return endpoint.Endpoint(LlmSettings(endpoint=server.url, **settings))(messages, 9)


def test_a_run_resumes_from_its_replies_scores_them_and_stores_no_key(server, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("CLMSM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CLMSM_OUTPUTS", str(tmp_path / "outputs"))
    run = Run.open("smoke", [f"llm.endpoint={server.url}/", "llm.model=oracle", "llm.paragraphs=0"])
    data = propara(run.source("propara"))
    system = few_shot(run, data, 3)
    server.script = [200, 200, 401]
    with pytest.raises(InputError, match="status 401") as refusal:
        system.result("test")
    assert system.result("test").scores["f1"].value == 100
    assert len(server.requests) == 6 + 6 + 1  # dev, test and the refusal

    path, authorization, request = server.requests[0]
    assert (path, authorization, request["model"]) == ("/v1/chat/completions", f"Bearer {KEY}", "oracle")
    assert [m["role"] for m in request["messages"]] == ["system", *["user", "assistant"] * 3, "user"]
    stored = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert "Bearer [key]" in stored
    assert KEY not in stored + str(refusal.value) + "".join(capfd.readouterr())


def test_a_reasoning_model_gets_its_own_parameters_and_room_to_think(server):
    server.refused = ["max_tokens", "temperature"]
    server.script = [200, 200, {"message": {"content": None}, "finish_reason": "length"}]
    chat = endpoint.Endpoint(LlmSettings(endpoint=server.url))
    assert all(chat([{"role": "user", "content": "Hi"}], 9).startswith("Hello") for _ in range(2))
    *learning, (_, _, last) = server.requests
    assert len(learning) == 4  # the second question is asked once
    assert (sorted(last), last["max_completion_tokens"]) == (
        ["max_completion_tokens", "messages", "model"],
        16_009,
    )


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"finish_reason": "length"}, "cut a reply off"),
        ({"finish_reason": "content_filter"}, "filtered"),
        ({"message": {"content": " "}}, "empty"),
        ({"message": {"content": "<think>ice: 0 = pan</think>"}}, "empty"),
    ],
)
def test_a_reply_that_is_not_whole_is_neither_given_nor_kept(choice, message, server, tmp_path):
    server.script = [choice] * 2
    chat = llm.cached(endpoint.Endpoint(LlmSettings(endpoint=server.url)), tmp_path, "model")
    with pytest.raises(InputError, match=message):
        chat([{"role": "user", "content": "Hi"}], 9)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("opening", ["<think>\n", ""])
def test_thinking_is_not_read_as_the_answer(opening):
    reply = f"{opening}ice: 0 = sea\n</think>\nice: 0 = pan"
    assert llm.parse_reply(reply, ["ice"], 1)["ice"].states == ("pan", "pan")
    assert llm.parse_reply("<think>\nice: 0 = sea", ["ice"], 1) == {}


def test_passing_failures_are_tried_again(server):
    server.script = [503, 429, "drop", "hang"]
    assert ask(server, timeout_seconds=1).startswith("Hello")
    assert server.waits == [1, 7, 4, 8]


def test_retries_end(server):
    server.script = [500] * 3
    with pytest.raises(InputError, match="failed 2 times, last with status 500"):
        ask(server, retries=1)
    assert (len(server.requests), server.waits) == (2, [1])


def test_something_other_than_a_completion_is_refused(server):
    server.script = ["html"]
    with pytest.raises(InputError, match="did not answer with a chat completion"):
        ask(server)


def test_a_key_is_optional_and_a_broken_one_is_neither_sent_nor_shown(server, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nmore")
    with pytest.raises(InputError, match="line break") as refusal:
        ask(server)
    assert KEY not in str(refusal.value)
    monkeypatch.delenv(KEY_VARIABLE)
    ask(server)
    assert [authorization for _, authorization, _ in server.requests] == [None]


@pytest.mark.parametrize("form", ["http://me:{key}@{address}", "http://{address}?key={key}", "{address}"])
def test_settings_refuse_an_address_that_is_not_bare(server, form):
    endpoint = form.format(key=KEY, address=server.url.removeprefix("http://"))
    with pytest.raises(InputError, match=r"llm\.endpoint") as refusal:
        load_settings("smoke", [f"llm.endpoint={endpoint}"])
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize("profile", PROFILES)
def test_no_profile_calls_a_service(profile):
    assert load_settings(profile).llm.endpoint == ""
