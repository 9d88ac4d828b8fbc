"""A language model behind an OpenAI-compatible address.

A service may quote the key back, and an HTTP library may quote a header, so no message here repeats either.
"""

import os
import time

import httpx

from clmsm_lib.config.llm import KEY_VARIABLE, LlmSettings
from clmsm_lib.errors import InputError
from clmsm_lib.tracking.llm import Messages

_FIRST_WAIT, _LONGEST_WAIT = 1.0, 60.0  # seconds
_WORTH_RETRYING = (408, 429)


def ask_endpoint(settings: LlmSettings, messages: Messages, max_tokens: int) -> str:
    """Time-outs, lost connections and a busy service are tried again, after longer and longer waits."""
    url, key = f"{settings.endpoint}/chat/completions", _key()
    body = {"model": settings.model, "messages": messages, "max_tokens": max_tokens, "temperature": 0}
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
            if response.is_success:
                reply = _reply(response, url)
                return reply.replace(key, "[key]") if key else reply
            problem = f"status {response.status_code}"
            if not response.is_server_error and response.status_code not in _WORTH_RETRYING:
                raise InputError(f"{url} gave {problem}. Check llm.endpoint, llm.model and {KEY_VARIABLE}.")
            if (asked := response.headers.get("Retry-After", "")).isdecimal():
                wait = float(asked)
        if attempt < settings.retries:
            time.sleep(min(wait, _LONGEST_WAIT))
    raise InputError(
        f"{url} failed {settings.retries + 1} times, last with {problem}. Check the service, or raise "
        "llm.timeout_seconds or llm.retries. The replies so far are kept."
    )


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} holds a line break or a character that no key has. Set it again.")
    return key


def _reply(response: httpx.Response, url: str) -> str:
    try:
        content = response.json()["choices"][0]["message"]["content"] or ""
        return content.encode(errors="replace").decode()  # a reply may be cut in the middle of a character
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{url} did not answer with a chat completion. Check llm.endpoint.") from None
