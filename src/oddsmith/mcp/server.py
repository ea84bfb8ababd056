"""Serving a session over standard input and output."""

import asyncio
import json
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from oddsmith import __version__
from oddsmith.engine.runtime import Runtime
from oddsmith.mcp.session import INSTRUCTIONS, Session
from oddsmith.research.toolbox import schema_of
from oddsmith.venues.protocol import credit_for

T = TypeVar("T")


async def serve(runtime: Runtime, fund: str | None, playbook: str) -> None:
    """The engine runs one call at a time, in a thread with the event loop of its own clock, which may be simulated."""
    runner = asyncio.Runner(loop_factory=runtime.clock.new_loop)
    with ThreadPoolExecutor(1) as thread:

        async def in_engine(work: Coroutine[Any, Any, T]) -> T:
            return await asyncio.wrap_future(thread.submit(runner.run, work))

        async def begin() -> Session:
            return Session(runtime, fund, playbook)

        async def list_tools(_: object, __: object) -> types.ListToolsResult:
            return types.ListToolsResult(
                tools=[
                    types.Tool(
                        name=tool.name,
                        description=tool.description,
                        input_schema=schema_of(tool.arguments),
                        annotations=types.ToolAnnotations(read_only_hint=not tool.writes),
                    )
                    for tool in session.tools
                ]
            )

        async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
            text, failed = await in_engine(session.call(call.name, json.dumps(call.arguments or {})))
            return types.CallToolResult(
                content=[types.TextContent(type="text", text=each) for each in (text, credit_for(text)) if each],
                is_error=failed,
            )

        try:
            session = await in_engine(begin())
            server = Server(
                "oddsmith",
                version=__version__,
                instructions=INSTRUCTIONS,
                on_list_tools=list_tools,
                on_call_tool=call_tool,
            )
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            thread.submit(runner.run, runtime.disconnect())
            thread.submit(runner.close)
