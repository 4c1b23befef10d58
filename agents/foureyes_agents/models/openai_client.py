"""`ctx.openai_client`: OpenAI's own client, whose requests go to `ctx.model_client` and to no network."""

import json

import httpx
from openai import AsyncOpenAI

from foureyes.errors import FoureyesError, StepFailed
from foureyes.skills.context import StepContext
from foureyes_agents.models.openai_replies import completion, events
from foureyes_agents.models.openai_requests import read_request

_ADDRESS = "http://foureyes.invalid/v1"
_NO_SOCKETS = "use-chat-completions://foureyes.invalid"
"""A WebSocket would go round the transport. With this scheme none can be opened."""


def openai_client(ctx: StepContext, model: str) -> AsyncOpenAI:
    return AsyncOpenAI(
        api_key="unused",
        base_url=_ADDRESS,
        websocket_base_url=_NO_SOCKETS,
        max_retries=0,  # the host retries the step, and records that it did
        # Every release of the SDK takes this client, though the later ones name only its successor.
        http_client=httpx.AsyncClient(transport=_Transport(ctx, model), trust_env=False),  # type: ignore[arg-type]
    )


class _Transport(httpx.AsyncBaseTransport):
    def __init__(self, ctx: StepContext, model: str) -> None:
        self._ctx = ctx
        self._model = model

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self._answer(request)
        except FoureyesError as error:
            self._ctx._fail_with(error)  # a framework will wrap it in an error of its own
            raise

    async def _answer(self, request: httpx.Request) -> httpx.Response:
        if self._ctx._refusal:  # the framework has caught it, and would pay for a reply that nobody gets
            raise self._ctx._refusal
        if request.method != "POST" or not request.url.path.endswith("/chat/completions"):
            raise StepFailed(
                "`ctx.openai_client` serves only `chat.completions`, and was asked for "
                f"'{request.url.path.removeprefix('/v1/').partition('/')[0]}'. "
                "Use the framework's model class for Chat Completions, and not the one for Responses."
            )
        asked = json.loads(await request.aread())
        messages, arguments = read_request(asked)
        reply = await self._ctx._bridge.reach(self._ctx.model_client.create(messages, **arguments))
        whole = completion(reply, messages, self._model)
        kind, body = "application/json", json.dumps(whole)
        if asked.get("stream"):
            with_usage = bool((asked.get("stream_options") or {}).get("include_usage"))
            kind, body = "text/event-stream", events(whole, with_usage=with_usage)
        return httpx.Response(200, headers={"content-type": kind}, content=body)
