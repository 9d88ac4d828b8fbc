"""Asking an OpenAI-compatible service for chat completions.

A service may quote the key back, and an HTTP library a header, so no message here repeats either.
"""

import os
import time
from typing import Any

import httpx

from clmsm_lib.config import KEY_VARIABLE, LlmSettings
from clmsm_lib.errors import InputError
from clmsm_lib.tracking.llm import Messages, without_thinking

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0  # seconds
_WORTH_RETRYING = (408, 429)
_THINKING_TOKENS = 16_000
_KEPT = "The replies so far are kept."


class Endpoint:
    """A `Chat` that gives only whole replies. It learns from refusals what a reasoning model needs."""

    def __init__(self, settings: LlmSettings) -> None:
        self._settings, self._url = settings, f"{settings.endpoint}/chat/completions"
        self._name_of_limit = "max_tokens"
        self._sampling = {"temperature": 0}
        self._thinking_tokens = 0

    def __call__(self, messages: Messages, max_tokens: int) -> str:
        key = _key()
        while True:
            limit = {self._name_of_limit: max_tokens + self._thinking_tokens}
            body = {"model": self._settings.model, "messages": messages, **limit, **self._sampling}
            response = self._post(body, key)
            if not response.is_success:
                self._give_way(response)
                continue
            reply, ending = self._reply(response)
            if ending == "length" and not self._thinking_tokens:
                self._thinking_tokens = _THINKING_TOKENS
            elif ending == "length":
                raise InputError(f"{self._url} cut a reply off. Raise llm.tokens_per_entity. {_KEPT}")
            elif ending == "content_filter" or not without_thinking(reply):
                raise InputError(f"{self._url} gave an empty or a filtered reply. Run this again. {_KEPT}")
            else:
                return reply.replace(key, "[key]") if key else reply

    def _give_way(self, refusal: httpx.Response) -> None:
        """Change the parameter that a refusal names. Each can be changed once, so asking comes to an end."""
        named = refusal.text if refusal.status_code == 400 else ""
        if "max_completion_tokens" in named and self._name_of_limit == "max_tokens":
            self._name_of_limit = "max_completion_tokens"
        elif "temperature" in named and self._sampling:
            self._sampling = {}
        else:
            raise InputError(
                f"{self._url} gave status {refusal.status_code}. "
                f"Check llm.endpoint, llm.model and {KEY_VARIABLE}."
            )

    def _post(self, body: dict[str, Any], key: str) -> httpx.Response:
        """Time-outs, lost connections and a busy service are tried again."""
        url, settings = self._url, self._settings
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        for attempt in range(settings.retries + 1):
            wait = _FIRST_WAIT * 2**attempt
            try:
                response = httpx.post(url, json=body, headers=headers, timeout=settings.timeout_seconds)
            except httpx.InvalidURL:
                raise InputError(f"{url} is not a valid address. Correct llm.endpoint.") from None
            except httpx.RequestError as error:
                problem = type(error).__name__
            else:
                if not response.is_server_error and response.status_code not in _WORTH_RETRYING:
                    return response
                problem = f"status {response.status_code}"
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    wait = float(asked)
            if attempt < settings.retries:
                time.sleep(min(wait, _LONGEST_WAIT))
        raise InputError(
            f"{url} failed {settings.retries + 1} times, last with {problem}. Check the service, or raise "
            f"llm.timeout_seconds or llm.retries. {_KEPT}"
        )

    def _reply(self, response: httpx.Response) -> tuple[str, str | None]:
        """The text, and why it ended."""
        try:
            choice = response.json()["choices"][0]
            content = choice["message"]["content"] or ""  # which may be cut in the middle of a character
            return content.encode(errors="replace").decode(), choice.get("finish_reason")
        except (ValueError, LookupError, TypeError, AttributeError):
            problem = "did not answer with a chat completion"
            raise InputError(f"{self._url} {problem}. Check llm.endpoint.") from None


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} holds a line break or a character that no key has. Set it again.")
    return key
