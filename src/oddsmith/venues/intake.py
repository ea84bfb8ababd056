"""Bounds on what a server may make us hold, however it packs it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

import httpx2

_BYTES_A_VALUE = 32  # in real replies of any size; once decoded, each value takes more than this


class ExcessError(httpx2.DecodingError):
    """Its message follows the sender's name."""


class Intake:
    """Replies that arrive at the same time share one allowance, so that many endless ones cost no more than one."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held = 0

    async def receive(self, response: httpx2.Response) -> bytearray:
        content = bytearray()
        try:
            async with aclosing(unpacked(response)) as chunks:
                async for chunk in chunks:
                    content += chunk
                    self._held += len(chunk)
                    if self._held > self._most_bytes:
                        raise ExcessError(f"sent more than {self._most_bytes >> 20} MiB")
            if is_too_dense(content, self._most_bytes):
                raise ExcessError(f"sent more than {self._most_bytes // _BYTES_A_VALUE:,} values")
            return content
        finally:
            self._held -= len(content)
            del content  # an error's traceback would keep it


def unpacked(response: httpx2.Response) -> AsyncGenerator[bytes]:
    """Layers of compression multiply, so a few bytes can keep the decoder busy with nothing coming out."""
    if len(response.headers.get_list("Content-Encoding", split_commas=True)) > 1:
        raise ExcessError("compressed its reply more than once")
    return response.aiter_bytes()


def is_too_dense(json: bytes | bytearray, most_bytes: int) -> bool:
    """A list of zeros takes thirty times its own size to decode."""
    most_values = most_bytes // _BYTES_A_VALUE
    return len(json) > 2 * most_values and json.count(b",") > most_values
