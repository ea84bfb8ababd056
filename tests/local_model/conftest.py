"""A real language model, served on loopback by llama.cpp."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import tenacity

ROOT = Path(__file__).parents[2]
SCRIPTS = ROOT / "scripts" / "local_model"
WEIGHTS = ROOT / ".local-model" / "smollm2-360m-instruct.gguf"


@pytest.fixture(scope="session")
def model_url(tmp_path_factory):
    program = shutil.which("llama-server")
    if program is None:
        pytest.skip("llama-server is not on PATH: install llama.cpp, for example with `brew install llama.cpp`")
    if not WEIGHTS.exists():
        subprocess.run([sys.executable, "-m", "uv", "run", "--no-project", SCRIPTS / "fetch.py", WEIGHTS], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, "--model", WEIGHTS, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--ctx-size", "8192", "--parallel", "1", "--threads", "1", "--temp", "0"]
    command += ["--jinja", "--chat-template-file", SCRIPTS / "chat.jinja"]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            for attempt in tenacity.Retrying(wait=tenacity.wait_fixed(0.5), stop=tenacity.stop_after_delay(60)):
                if server.poll() is not None:
                    pytest.fail(f"llama-server ended: see {log}")
                with attempt:
                    httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).raise_for_status()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()
