"""The command line, with every page that a model asks for read from the served sandbox, so that none is looked up."""

import os

import httpx2

from oddsmith.cli import main
from oddsmith.research import pages


class ToTheSandbox(httpx2.AsyncHTTPTransport):
    async def handle_async_request(self, request):
        url = httpx2.URL(os.environ["LLM_BASE_URL"]).copy_with(raw_path=request.url.raw_path)
        return await super().handle_async_request(httpx2.Request("GET", url, headers=request.headers))


def client():
    return httpx2.AsyncClient(transport=ToTheSandbox())


if __name__ == "__main__":
    pages.public_client = client
    main()
