"""A loopback server that stands for the user's real AWS account, and the settings that lead to it."""

import os
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from redrive.deploy import tools
from redrive.local import isolation

SERVICES = ("CLOUDFORMATION", "DYNAMODB", "EVENTBRIDGE", "LAMBDA", "S3", "SNS", "SQS", "SSM", "STS")


@dataclass(frozen=True)
class Decoy:
    environment: dict[str, str]
    requests: list[bytes]
    temp: Path  # The environment's TMPDIR.


@contextmanager
def decoy(home: Path) -> Iterator[Decoy]:
    requests: list[bytes] = []

    class Refuse(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            requests.append(self.rfile.readline())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Decoy(
                _settings(home, f"http://127.0.0.1:{server.server_address[1]}"), requests, home / "tmp"
            )
        finally:
            server.shutdown()


def _settings(home: Path, url: str) -> dict[str, str]:
    (home / ".aws").mkdir()
    (home / "tmp").mkdir()
    (home / "token").write_text("decoy")
    profile = f"region = eu-west-1\nendpoint_url = {url}\nignore_configured_endpoint_urls = true\n"
    (home / ".aws/config").write_text(f"[default]\n{profile}[profile prod]\n{profile}")
    (home / ".aws/credentials").write_text(
        "[prod]\naws_access_key_id = decoy\naws_secret_access_key = decoy\n"
    )
    for name in (".cdk.json", "cdk.json"):
        (home / name).write_text(f'{{"profile": "prod", "proxy": "{url}"}}')
    return {
        "PATH": os.pathsep.join(
            [str(Path(sys.executable).parent), str(tools.find().node.parent), os.environ["PATH"]]
        ),
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "JSII_RUNTIME_PACKAGE_CACHE_ROOT": isolation.jsii_cache(),
        "AWS_PROFILE": "prod",
        "AWS_DEFAULT_PROFILE": "prod",
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "decoy",
        "AWS_SECRET_ACCESS_KEY": "decoy",
        "AWS_SESSION_TOKEN": "decoy",
        "AWS_CONFIG_FILE": str(home / ".aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(home / ".aws/credentials"),
        "AWS_CONTAINER_CREDENTIALS_FULL_URI": url,
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(home / "token"),
        "AWS_ROLE_ARN": "arn:aws:iam::111122223333:role/decoy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
        "AWS_USE_FIPS_ENDPOINT": "true",
        "AWS_ENDPOINT_URL": url,
        **{f"AWS_ENDPOINT_URL_{service}": url for service in SERVICES},
        # The proxies also catch a request that was meant for AWS itself.
        **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), url),
    }
