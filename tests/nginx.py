"""nginx with the sample config of deploy/, in front of one gateway."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import which

from tests.serving import eventually

NGINX = which("nginx") or which("nginx", path="/usr/sbin")
SAMPLE = Path(__file__).parents[1] / "deploy/nginx.conf"


def _is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def running_nginx(gateway, directory):
    """Gives its address. Only the hosts, the port and the paths differ from the sample."""
    directory.mkdir()
    files = "-keyout", directory / "key.pem", "-out", directory / "cert.pem"
    key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"
    subprocess.run(
        ["openssl", "req", "-x509", *key, "-subj", "/CN=test", *files],
        capture_output=True,
        check=True,
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    sample = re.sub(
        r"gateway-\d:18789 resolve", gateway.url.removeprefix("ws://"), SAMPLE.read_text()
    )
    sample = sample.replace("443", f"127.0.0.1:{port}").replace("/etc/nginx/tls", str(directory))
    paths = "".join(
        f"{each}_temp_path {directory};"
        for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    own = f"daemon off; master_process off; pid {directory}/pid; events {{}}"
    (directory / "nginx.conf").write_text(f"{own} http {{ access_log off; {paths}\n{sample}}}")
    with subprocess.Popen(
        [NGINX, "-e", directory / "log", "-c", directory / "nginx.conf"]
    ) as process:
        try:
            eventually(lambda: _is_listening(port) or process.poll())
            assert process.poll() is None, (directory / "log").read_text()
            yield f"https://127.0.0.1:{port}/"
        finally:
            process.terminate()
