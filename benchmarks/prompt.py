"""The analyst's first request: its size in tokens, and how much of it providers can cache."""

import json
import tempfile
from pathlib import Path

import httpx2
from msgspec.structs import replace
from tokenizers import Tokenizer

from oddsmith.config.home import Home
from oddsmith.config.settings import FundSettings, Settings
from oddsmith.engine.cycle import cycle
from oddsmith.sandbox.rehearsal import simulated_runtime

# The providers' own are not published. This older one needs more tokens than theirs for the same text.
TOKENIZER = "openai-community/gpt2"


class Recorder(httpx2.AsyncBaseTransport):
    def __init__(self, inner):
        self.inner, self.first = inner, None

    async def handle_async_request(self, request):
        if request.url.path.endswith("/chat/completions") and self.first is None:
            self.first = json.loads(request.content)
        return await self.inner.handle_async_request(request)


def first_request(seed):
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder), simulated=True)
        home.state.mkdir()
        (home.state / "seed").write_text(str(seed))
        runtime = simulated_runtime(home, replace(Settings(), funds={"research": FundSettings(playbooks=("analyst",))}))
        runtime.transport = recorder = Recorder(runtime.transport)
        runtime.run(cycle(runtime, "run"))
        runtime.close()
    instructions, brief = (message["content"] for message in recorder.first["messages"])
    return {
        "tools": json.dumps(recorder.first["tools"], separators=(",", ":")),
        "instructions": instructions,
        "context": brief,
    }


def main():
    tokenizer, requests = Tokenizer.from_pretrained(TOKENIZER).compile(), [first_request(seed) for seed in (1, 2, 3)]
    for request in requests:
        counts = {name: len(tokenizer.encode(text).ids) for name, text in request.items()}
        board = len(json.loads(request["context"])["board"]["rows"])
        print(f"{sum(counts.values()):,} tokens with a board of {board}: {counts}")
    print("The prefix is the same in each:", len({(each["tools"], each["instructions"]) for each in requests}) == 1)


if __name__ == "__main__":
    main()
