"""Drain's transport, which leaves the parsing of HTTP and JSON to compiled libraries.

The functions cannot use it, since their bundle is copied from this machine and must run on any other.
"""

from redrive.aws.clients import Transport
from redrive.aws.transport.compiled.connections import CompiledConnections
from redrive.aws.transport.compiled.direct import CompiledClient

COMPILED = Transport(CompiledConnections, CompiledClient, calls_together=True)
