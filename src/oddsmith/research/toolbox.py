"""Tools for any agent, ours or a user's. Each has a budget, and answers in JSON, which text cannot break out of."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from oddsmith.errors import OddsmithError

T = TypeVar("T")
Json = dict[str, Any]

MOST_ARGUMENT_BYTES = 2**20
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_KINDS = {inspect.StrType: "string", inspect.IntType: "integer", inspect.BoolType: "boolean"}


class ToolError(Exception):
    """What the agent is told in place of an answer."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[msgspec.Struct]
    run: Callable[[Any], Awaitable[object]]
    writes: bool = False


class Toolbox:
    def __init__(self, tools: Iterable[Tool], budgets: Mapping[str, int]) -> None:
        self.tools = {tool.name: tool for tool in tools if budgets[tool.name]}
        self.left = {name: budgets[name] for name in self.tools}

    async def call(self, name: str, arguments: str) -> str:
        """A failure is an answer too: the agent can work around it."""
        try:
            return encode(await self.run(name, arguments))
        except ToolError as error:
            return encode({"error": str(error)})

    async def run(self, name: str, arguments: str) -> object:
        if not self.left.get(name):
            raise ToolError(f"no calls of {name[:60]} are left")
        self.left[name] -= 1
        try:
            return await self.tools[name].run(decode(arguments, self.tools[name].arguments))
        except OddsmithError as error:
            raise ToolError(str(error)) from error


def encode(value: object) -> str:
    return _ENCODER.encode(value).decode()


def decode(arguments: str | msgspec.Raw, shape: type[T]) -> T:
    """A null counts as an omitted argument, since models write either."""
    if len(arguments) > MOST_ARGUMENT_BYTES:
        raise ToolError(f"the arguments are longer than {MOST_ARGUMENT_BYTES >> 20} MiB")
    try:
        fields = msgspec.json.decode(arguments or "{}", type=dict[str, msgspec.Raw])
        given = msgspec.json.encode({name: value for name, value in fields.items() if bytes(value) != b"null"})
        return msgspec.json.decode(given, type=shape, strict=False)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise ToolError(f"it cannot be read: {error}"[:300]) from None


def table(columns: str, rows: Iterable[Sequence[object]]) -> Json:
    """Names are given once, which halves the tokens of a list of objects."""
    return {"columns": columns, "rows": list(rows)}


def schema_of(shape: type) -> Json:
    """Flat, with no references or unions, so that small models and simple servers can follow it."""
    return _schema(inspect.type_info(shape))


def _schema(info: inspect.Type) -> Json:
    match info:
        case inspect.StructType():
            required = [field.encode_name for field in info.fields if field.required]
            properties = {field.encode_name: _schema(field.type) for field in info.fields}
            return {"type": "object", "properties": properties} | ({"required": required} if required else {})
        case inspect.UnionType():
            return _schema(info.types[0])
        case inspect.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case inspect.EnumType():
            return {"type": "string", "enum": [each.value for each in info.cls]}
        case inspect.CollectionType():
            return {"type": "array", "items": _schema(info.item_type)} | (
                {"maxItems": info.max_length} if info.max_length else {}
            )
    return {"type": _KINDS.get(type(info), "number")}
