"""Finds what the rest of the app does to a DLQ that would stop its sources from writing to it.

These run as validations, and so also see what an aspect has done.
"""

from collections.abc import Collection, Iterator

from aws_cdk import Annotations, CfnResource, Stage
from aws_cdk import aws_sqs as sqs

from redrive.cdk import tokens
from redrive.cdk.protect import dlq_queue
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties


def second_policies(stage: Stage, dlqs: Collection[Dlq]) -> Iterator[str]:
    """SQS keeps one policy for a queue: that of whichever resource CloudFormation wrote last."""
    with_policy = [dlq for dlq in dlqs if dlq.policy.admits_sources]
    if not with_policy:
        return
    for policy in stage.node.find_all():
        if not isinstance(policy, sqs.CfnQueuePolicy | sqs.CfnQueueInlinePolicy):
            continue
        urls = _queue_urls(policy)
        for dlq in with_policy:
            own_paths = (f"{dlq.queue.node.path}/Policy/Resource", f"{dlq.policy.node.path}/Policy/Resource")
            if policy.node.path not in own_paths and any(_is_url_of(url, dlq.queue) for url in urls):
                yield (
                    f"{policy.node.path} is a second policy for the dead-letter queue {dlq.queue.node.path}. "
                    "It could replace the one that admits the sources, and their failed events would be "
                    "lost. Give its statements to the queue's add_to_resource_policy() instead."
                )


def _queue_urls(policy: CfnResource) -> list[str]:
    properties = Properties(policy)
    if isinstance(queues := properties.get("Queues"), list):
        return [properties.text("Queues", position) for position in range(len(queues))]
    return [properties.text("Queue")]


def _is_url_of(url: str, queue: sqs.IQueue) -> bool:
    if (resource := queue.node.default_child) and tokens.refers_to(url, resource):
        return True
    name = dlq_queue.known_name(queue)
    return bool(name) and url.endswith(f"/{name}")


def key_problems(dlq: Dlq) -> Iterator[str]:
    """Rights are granted only on the key that the queue's construct was given."""
    queue, resource = dlq.queue, dlq.queue.node.default_child
    if not isinstance(resource, sqs.CfnQueue):
        return
    in_use = tokens.readable(Properties(resource).text("KmsMasterKeyId"))
    granted = tokens.readable(queue.encryption_master_key.key_arn) if queue.encryption_master_key else ""
    if in_use in ("", granted):
        return
    where = f"The dead-letter queue {queue.node.path}"
    if dlq_queue.is_aws_managed(in_use) and dlq.policy.admits_sources:
        yield str(dlq_queue.aws_managed_error(where))
    elif not dlq_queue.is_aws_managed(in_use):
        Annotations.of(dlq).add_warning_v2(
            "redrive:keyPolicy",
            f"{where} gets the key {in_use} from an override or an aspect, so Redrive has not let its "
            "sources use that key. Unless you have, their failed events are lost. Give the key to protect() "
            "as encryption_key, or to your own queue as encryption_master_key.",
        )
