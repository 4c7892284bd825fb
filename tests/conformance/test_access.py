import json
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.conformance import shared

run_access = shared.load("run_access")
LINES = (shared.SHARED / "conformance/access.jsonl").read_text().splitlines()
PROGRAM = str(Path(sys.executable).with_name("openclaw"))


@pytest.mark.parametrize("case", list(map(json.loads, LINES)), ids=lambda case: case["name"])
def test_case(case, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), run_access.Model) as model:
        threading.Thread(target=model.serve_forever, args=(0.01,), daemon=True).start()
        model.prompts = []
        try:
            gateway = run_access.Gateway(PROGRAM, tmp_path, model, case["config"])
            run_access.check(gateway, case["messages"], model.prompts)
        finally:
            model.shutdown()
