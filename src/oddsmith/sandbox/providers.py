"""The simulated forecasters, behind OpenAI's Responses and Chat Completions protocols and Anthropic's Messages."""

import base64
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from oddsmith.clock import Clock
from oddsmith.sandbox import analysts, forecasters, news, panels
from oddsmith.sandbox.forecasters import MODELS, Opinion, Prompt, note
from oddsmith.sandbox.replies import BAD_REQUEST, Json
from oddsmith.sandbox.world import World

_BYTES_A_TOKEN = 4
_THINKING_TOKENS = 300
_SEARCH_TOKENS = 6000
_ROLES = {"role": panels.next_call, "board": analysts.next_call, "": forecasters.next_call}  # by a key of the brief


@dataclass(frozen=True)
class _Reply:
    """A tool call, or else the articles that the provider's own search found."""

    id: str
    prompt: Prompt
    at: datetime
    input_tokens: int
    output_tokens: int
    tool: str = ""
    arguments: str = ""
    cut_off: bool = False
    articles: list[news.Article] = field(default_factory=list)


def routes(world: World, clock: Clock, opinion: Opinion | None = None) -> list[Route]:
    """`opinion` gives the probability of a market that the world does not know."""

    def route(path: str, read: Callable[[Json], Prompt], write: Callable[[_Reply], Json]) -> Route:
        async def answer(request: Request) -> Response:
            body = await request.body()
            try:
                asked = json.loads(body)
                prompt = read(asked)
                if prompt.model not in MODELS:
                    return _error(404, "not_found_error", f"The simulated models are {', '.join(MODELS)}.")
                limit = asked.get("max_output_tokens") or asked.get("max_completion_tokens") or asked.get("max_tokens")
                return JSONResponse(write(reply_to(prompt, body, limit)))
            except BAD_REQUEST as error:
                return _error(400, "invalid_request_error", f"A simulated model reads only research briefs: {error}")

        return Route(path, answer, methods=["POST"])

    def reply_to(prompt: Prompt, body: bytes, limit: int | None) -> _Reply:
        now, name, input_tokens = clock.now(), f"{zlib.crc32(body):08x}", len(body) // _BYTES_A_TOKEN
        if "web_search" in prompt.tools:
            articles = news.search(world, prompt.brief, now)
            return _Reply(name, prompt, now, input_tokens + _SEARCH_TOKENS, _THINKING_TOKENS, articles=articles)
        asked = json.loads(prompt.brief)
        call = next(role for key, role in _ROLES.items() if key in asked or not key)(prompt, world, now, opinion)
        arguments = json.dumps(call.arguments)
        tokens = _THINKING_TOKENS + len(arguments) // _BYTES_A_TOKEN
        if call.cut_off or (limit and tokens > limit):
            half = arguments[: len(arguments) // 2]
            return _Reply(name, prompt, now, input_tokens, limit or tokens, call.tool, half, cut_off=True)
        return _Reply(name, prompt, now, input_tokens, tokens, call.tool, arguments)

    return [
        Route("/v1/models", _models),
        route("/v1/responses", _read_responses, _write_responses),
        route("/v1/messages", _read_messages, _write_messages),
        route("/v1/chat/completions", _read_chat, _write_chat),
    ]


async def _models(_: Request) -> Response:
    """Both providers list their models at this path, so the reply has the fields of both."""
    anthropic = {"type": "model", "created_at": "1970-01-01T00:00:00Z"}
    openai = {"object": "model", "created": 0, "owned_by": "sandbox"}
    names = list(MODELS)
    rows = [{"id": name, "display_name": name, **anthropic, **openai} for name in names]
    return JSONResponse({"object": "list", "data": rows, "has_more": False, "first_id": names[0], "last_id": names[-1]})


def _error(status: int, kind: str, message: str) -> Response:
    return JSONResponse({"type": "error", "error": {"type": kind, "message": message}}, status)


def _text(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _prompt(body: Json, messages: list[Json], tools: list[Json], results: list[Any]) -> Prompt:
    brief = next((_text(message["content"]) for message in messages if message.get("role") == "user"), "")
    names = {tool.get("name") or tool["type"] for tool in tools}
    if isinstance(choice := body.get("tool_choice"), dict) and (forced := choice.get("function", choice).get("name")):
        names = {forced}
    told = (message["content"] for message in messages if message.get("role") in ("system", "developer"))
    instructions = _text(body.get("instructions") or body.get("system") or next(told, ""))
    return Prompt(body["model"], brief, frozenset(names), tuple(map(_text, results)), instructions)


def _read_responses(body: Json) -> Prompt:
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    results = [item["output"] for item in items if item.get("type") == "function_call_output"]
    return _prompt(body, items, body.get("tools", []), results)


def _write_responses(reply: _Reply) -> Json:
    status = "incomplete" if reply.cut_off else "completed"
    call = {"type": "function_call", "id": f"fc_{reply.id}", "call_id": f"call_{reply.id}", "status": status}
    return {
        "id": f"resp_{reply.id}",
        "object": "response",
        "created_at": int(reply.at.timestamp()),
        "model": reply.prompt.model,
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if reply.cut_off else None,
        "output": [call | {"name": reply.tool, "arguments": reply.arguments}] if reply.tool else _openai_search(reply),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": min(_THINKING_TOKENS, reply.output_tokens)},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def _openai_search(reply: _Reply) -> list[Json]:
    """Addresses only: the pages' own text stays with the provider."""
    text, annotations = "", []
    for article in reply.articles:
        start, text = len(text), text + note(article.url, article.lead)
        span = {"start_index": start, "end_index": len(text)}
        annotations.append({"type": "url_citation", "url": article.url, "title": article.title} | span)
    sources = [{"type": "url", "url": article.url} for article in reply.articles]
    action = {"type": "search", "query": reply.prompt.brief, "sources": sources}
    content = [{"type": "output_text", "text": text, "annotations": annotations}]
    return [
        {"type": "web_search_call", "id": f"ws_{reply.id}", "status": "completed", "action": action},
        {"type": "message", "id": f"msg_{reply.id}", "status": "completed", "role": "assistant", "content": content},
    ]


def _read_messages(body: Json) -> Prompt:
    blocks = [block for each in body["messages"] if isinstance(each["content"], list) for block in each["content"]]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    return _prompt(body, body["messages"], body.get("tools", []), results)


def _write_messages(reply: _Reply) -> Json:
    usage: Json = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    if reply.tool:
        arguments = {} if reply.cut_off else json.loads(reply.arguments)
        content = [{"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": arguments}]
    else:
        content = _anthropic_search(reply)
        usage["server_tool_use"] = {"web_search_requests": 1, "web_fetch_requests": 0}
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.prompt.model,
        "content": content,
        "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if reply.tool else "end_turn",
        "stop_sequence": None,
        "usage": usage,
    }


def _anthropic_search(reply: _Reply) -> list[Json]:
    """Results are opaque, but each citation carries a short excerpt."""
    use, results, notes = f"srvtoolu_{reply.id}", [], []
    for article in reply.articles:
        opaque, page = base64.b64encode(article.lead.encode()).decode(), {"url": article.url, "title": article.title}
        age = f"{article.published:%B %d, %Y}"
        results.append(page | {"type": "web_search_result", "page_age": age, "encrypted_content": opaque})
        cited = page | {"type": "web_search_result_location", "cited_text": article.lead, "encrypted_index": opaque}
        notes.append({"type": "text", "text": note(article.url, article.lead), "citations": [cited]})
    return [
        {"type": "server_tool_use", "id": use, "name": "web_search", "input": {"query": reply.prompt.brief}},
        {"type": "web_search_tool_result", "tool_use_id": use, "content": results},
        *notes,
    ]


def _read_chat(body: Json) -> Prompt:
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    return _prompt(body, body["messages"], [tool["function"] for tool in body.get("tools", [])], results)


def _write_chat(reply: _Reply) -> Json:
    function = {"name": reply.tool, "arguments": reply.arguments}
    calls = [{"id": f"call_{reply.id}", "type": "function", "function": function}]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": "chat.completion",
        "created": int(reply.at.timestamp()),
        "model": reply.prompt.model,
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if reply.cut_off else "tool_calls"}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }
