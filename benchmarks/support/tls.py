"""TLS for the benchmarks' loopback servers, since AWS speaks nothing else and plain HTTP hides its cost.

python -m benchmarks.support.tls PORT     prints an address that speaks TLS, and relays it to PORT
"""

import asyncio
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import trustme
from botocore.httpsession import get_cert_path

FOLDER = Path(__file__).parents[2] / ".venv" / "benchmark-tls"
AUTHORITY, BUNDLE, _SERVER = FOLDER / "authority.pem", FOLDER / "bundle.pem", FOLDER / "server.pem"


def trust():
    """The variables by which a process trusts the servers. The bundle is of the usual length."""
    if not _SERVER.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(AUTHORITY)
        BUNDLE.write_bytes(Path(get_cert_path(True)).read_bytes() + AUTHORITY.read_bytes())
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(_SERVER)
    return {"AWS_CA_BUNDLE": str(BUNDLE), "NODE_EXTRA_CA_CERTS": str(AUTHORITY)}


async def listen(serve):
    """Returns the server and its address."""
    trust()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(_SERVER)
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context, backlog=1024)
    return server, f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
    writer.close()


async def main(port):
    async def pass_on(reader, writer):
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(_copy(reader, upstream_writer), _copy(upstream_reader, writer))

    server, url = await listen(pass_on)
    print(url, flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
