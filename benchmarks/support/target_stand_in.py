"""A stand-in for a rule and its one target, of any type, that answers as the contract tests' case does.

python -m benchmarks.support.target_stand_in TYPE LATENCY     prints its address, and serves
"""

import asyncio
import json
import re
import sys

from benchmarks.support.stand_in import StandIn, serve_forever
from tests.aws.delivery.cases import CASES

_PUBLISHED = (
    b"<PublishBatchResponse><PublishBatchResult><Failed/><Successful>%s</Successful>"
    b"</PublishBatchResult></PublishBatchResponse>"
)


class TargetStandIn(StandIn):
    def __init__(self, name, latency):
        super().__init__(0, 0, 1, "sqs", latency)
        self.name, self.case = name, CASES[name]
        self.look_ups = self.case.look_ups(self.case.arn())

    async def answer(self, path, target, body):
        operation = target.rpartition(".")[2]
        if path == "/report" or operation in ("DescribeRule", "ListTargetsByRule"):
            return await super().answer(path, target, body)
        if operation in self.look_ups:
            return 200, json.dumps(self.look_ups[operation](body)).encode()
        status, reply, count = self._accept(body)
        self.calls[self.case.operation] += 1
        self.arrived[self.name] += count
        return status, reply

    def _accept(self, body):
        """The status, the reply, and the number of letters in the request."""
        if self.case.operation in ("Invoke", "HTTP"):
            return 202, b"", 1
        if self.name == "sns":
            ids = re.findall(rb"\.Id=(\d+)", body)
            members = (b"<member><Id>%s</Id><MessageId>m</MessageId></member>" % each for each in ids)
            return 200, _PUBLISHED % b"".join(members), len(ids)
        request = json.loads(body)
        return 200, json.dumps(self.case.accept(request)).encode(), len(self.case.carried(request))

    def ListTargetsByRule(self, **_):
        return {"Targets": [{"Id": "target", "Arn": self.case.arn(), **self.case.parameters}]}


if __name__ == "__main__":
    asyncio.run(serve_forever(TargetStandIn(sys.argv[1], float(sys.argv[2]))))
