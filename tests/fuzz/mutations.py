"""Seeded damage to a reply, and a wire that deals it."""

import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import httpx2
from pydantic.alias_generators import to_camel

from oddsmith import venues

# As JSON text. None of these says a number, so none may lead to a number that the whole reply did not give.
BLANKS = ["null", '""', '" "', "[]", "{}", "[null]", "[[]]", '"x"', '"\\u0000\\u001b[2J"', '"\\ud83d"', '"../"']
BLANKS += ['"NaN"', '"sNaN"', '"-Infinity"', f'"{"x" * 70_000}"', "[" * 3000 + "]" * 3000, '"[/bold] {0} %s"']
NUMBERS = [
    "0",
    "-1",
    "1",
    "2",
    "0.5",
    "1e-30",
    "1e30",
    "1e999999",
    "1e-999999",
    "0." + "9" * 26,
    str(2**63),
    "9" * 5000,
]
VALUES = [*NUMBERS, *(f'"{each}"' for each in NUMBERS), "true", "false", '"\u0663"', f'"&#{"1" * 5000};"']
VALUES += ['"0001-01-01T00:00:00+14:00"', '"9999-12-31T23:59:59-14:00"', '"2030-01-01T00:00:00"', '"http://[x"']
HEADERS = ["Age", "Retry-After", "X-RateLimit-Reset", "Content-Encoding", "Content-Type", "Location", "Date"]
HEADER_VALUES = ["", "-1", "nan", "inf", "9" * 30, "gzip", "gzip, gzip", "application/pdf", "text/html", "//[", "x:y"]
_HOLE = "\0hole"


class Mutant(NamedTuple):
    body: bytes
    how: str
    blank: bool  # it only took something away


def mutated(body, random):
    if random.random() < 0.85:
        with suppress(ValueError, IndexError):  # it is not JSON, or has nothing inside
            return _mutated_json(body, random)
    at = random.randrange(len(body) + 1)
    if random.random() < 0.3:
        return Mutant(body[:at], f"cut at {at}", body[:1] in b"[{")
    junk = random.choice([random.randbytes(1), random.randbytes(4), random.choice(VALUES).encode()])
    return Mutant(body[:at] + junk + body[at + random.choice([0, len(junk)]) :], f"{junk[:30]} at {at}", False)


def _mutated_json(body, random):
    """A field is no likelier for the number of rows that repeat it, but likelier if an adapter reads it."""
    tree, fields = json.loads(body), {}
    for path, parent, key in _places(tree, ""):
        fields.setdefault(path, []).append((parent, key))
    [path] = random.choices(list(fields), [1 + 5 * (re.split(r"\W+", f"{each}.")[-2] in _read()) for each in fields])
    parent, key = random.choice(fields[path])
    if isinstance(parent[key], str) and re.match(r"[\[{]", parent[key]) and random.random() < 0.8:
        inner = mutated(parent[key].encode(), random)  # a model's arguments, or one of Gamma's arrays
        parent[key] = inner.body.decode(errors="replace")
        return Mutant(json.dumps(tree).encode(), f"{path}: {inner.how}", inner.blank)
    text = random.choice(random.choice([BLANKS, VALUES, VALUES, ["dropped", "dropped", "doubled"]]))
    if text == "dropped":
        del parent[key]
    elif text == "doubled" and isinstance(parent, list):
        parent.append(parent[key])
    else:
        parent[key] = [parent[key]] * 2 if text == "doubled" else _HOLE
    body = json.dumps(tree).replace(json.dumps(_HOLE), text).encode()
    return Mutant(body, f"{path} = {text[:40]}", text in (*BLANKS, "dropped"))


@cache
def _read():
    sources = Path(venues.__file__).parent.rglob("*.py")
    words = {word for path in sources for word in re.findall(r"^    (\w+): ", path.read_text(), re.MULTILINE)}
    return words | set(map(to_camel, words))


def _places(node, path):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        inner = f"{path}.{key}" if isinstance(node, dict) else f"{path}[]"
        yield inner, node, key
        yield from _places(node[key], inner)


def once(random, requests):
    chosen = random.randrange(requests)
    return lambda number, _: random if number == chosen else None


def always(random, share):
    """Some endpoints tell the same lie every time, so that reading again does not clear it up."""
    seed = random.random()
    return lambda _, request: each if (each := Random(f"{seed} {request.url.path}")).random() < share else None


class Wire(httpx2.AsyncBaseTransport):
    """Passes on what `answer` gives, spoiled wherever `spoil` gives a source of chance."""

    def __init__(self, answer, log, spoil=lambda number, request: None):
        self.answer, self.log, self.spoil = answer, log, spoil
        self.bodies, self.blank = [], True

    async def handle_async_request(self, request):
        reply, random = await self.answer(request), self.spoil(len(self.bodies), request)
        status, body = reply.status_code, await reply.aread()
        headers = {"Content-Type": reply.headers.get("Content-Type", "application/json")}
        if random:
            if random.random() < 0.1:
                status = random.choice([status, 204, 302, 400, 404, 429, 500])
                headers[name := random.choice(HEADERS)] = random.choice(HEADER_VALUES)
                how = f"status {status}, {name}: {headers[name]}"
            else:
                body, how, blank = mutated(body, random)
                self.blank &= blank
            self.log.append(f"{request.url.path[:80]} {how}")
        self.bodies.append(body)
        return httpx2.Response(status, headers=headers, stream=httpx2.ByteStream(body))
