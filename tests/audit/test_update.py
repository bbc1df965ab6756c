"""The tables that `init` writes, and `init --update` on files as people keep them."""

from dataclasses import replace
from pathlib import Path

import pytest

from redrive.audit import adoption
from redrive.audit.snapshot import ScannedDestination, ScannedTarget, ScannedTask, Snapshot
from redrive.audit.update.merge import merge
from redrive.core.config import load
from redrive.core.config.target_details import ApiDestination, BatchJob, EcsTask
from tests.audit.estate import ACCOUNT, REGION, arn, rule_arn

FILE = Path("redrive.toml")
DLQ, NEW_DLQ, ORDERS = (arn("sqs", name) for name in ("dlq", "new-dlq", "orders"))
OLD, NEW = rule_arn("old"), rule_arn("new")
HOOK, LOGIN = arn("events", "api-destination/crm/7f3c"), arn("events", "connection/crm/9a1d")
CLUSTER, SHIP = arn("ecs", "cluster/jobs"), arn("ecs", "task-definition/ship")
ROLE, OTHER_ROLE = (f"arn:aws:iam::{ACCOUNT}:role/{name}" for name in ("task", "other"))
LIVE = Snapshot(
    "aws",
    ACCOUNT,
    REGION,
    targets=(
        ScannedTarget(OLD, "1", ORDERS, dlq=DLQ),
        ScannedTarget(NEW, "1", HOOK, dlq=DLQ),
        ScannedTarget(NEW, "2", CLUSTER, dlq=DLQ, definition=f"{SHIP}:4"),
        ScannedTarget(NEW, "3", HOOK, dlq=NEW_DLQ),
    ),
    resources={HOOK: ScannedDestination(connection=LOGIN, endpoint="https://crm.test/in/s3cret")},
    tasks={f"{SHIP}:4": ScannedTask((ROLE,))},
)
TO_CRM = ApiDestination(HOOK, LOGIN, "https://crm.test/*")
QUEUE = f'[[queue]]\narn = "{DLQ}"\n'
KEYS = f'rules = ["{OLD}"]\ntargets = ["{ORDERS}"]\nmode = "auto"\n'
INLINE = f'{{ arn = "{DLQ}", rules = ["{OLD}"], targets = ["{ORDERS}"], mode = "auto" }}'
STALE = f'arn = "{HOOK}"\nconnection = "{LOGIN}x"\nendpoint = "https://old.test/*"\n'
WITH_HOOK = KEYS.replace(f'"{ORDERS}"', f'"{ORDERS}", "{HOOK}"')
ELSEWHERE = f'[[queue]]\narn = "{arn("sqs", "far", "eu-west-1")}"\n'


def updated(text, snapshot=LIVE):
    found = adoption.candidates(snapshot, [])
    after = merge(text.encode(), "redrive.toml", snapshot, found).text
    assert merge(after.encode(), "redrive.toml", snapshot, found).text == after
    return after


def section(text):
    return load.parse(updated(text).encode()).adopted[DLQ]


@pytest.mark.parametrize(
    "text",
    [
        QUEUE + KEYS,
        (QUEUE + KEYS).rstrip(),
        "\ufeff" + QUEUE + KEYS,
        (QUEUE + KEYS).replace("\n", "\r\n"),
        QUEUE.replace("\n", "\r\n") + KEYS,
        QUEUE.replace("queue", "Queue").replace("arn =", "ARN =") + KEYS.replace("rules", "Rules"),
        QUEUE.replace("[[queue]]", '  [[ "queue" ]] # Ours') + KEYS,
        QUEUE + KEYS.replace("[", "").replace("]", " # The only one"),
        QUEUE + KEYS.replace("[", "[\n  ").replace("]", " # No comma\n]"),
        f'alerts.email = ["a@example.com"]\n{QUEUE}{KEYS}',
        f"queue = [{INLINE}] # All\nalerts.alert_after = '5m'\n",
        f"QUEUE = [\n  # Ours\n  {INLINE},\n]\n\n[alerts]\n",
        f'{QUEUE}{KEYS}[[policy]]\naction = "park"\nmessage = """\n[[queue]]\n"""\n{ELSEWHERE}',
        f"{QUEUE}{WITH_HOOK}[alerts]\n[[queue.API_Destination]]\n{STALE}",
        f"{QUEUE}{WITH_HOOK}ecs_task = []\napi_destination = [{{ {', '.join(STALE.splitlines())} }}]\n",
    ],
)
def test_every_layout_gets_the_same_settings_and_keeps_its_own(text):
    after = updated(text)
    before, config = load.parse(text.encode()), load.parse(after.encode())
    ours = config.adopted[DLQ]

    assert (ours.rules, set(ours.targets), ours.mode) == ((OLD, NEW), {ORDERS, HOOK, CLUSTER}, "auto")
    assert ours.details == (TO_CRM, EcsTask(CLUSTER, SHIP, (ROLE,)))
    assert config.adopted[NEW_DLQ].details == (TO_CRM,)
    assert replace(config, queue=()) == replace(before, queue=())
    assert all(line.partition("#")[2].strip() in after for line in text.splitlines())
    assert after.startswith("\ufeff") == text.startswith("\ufeff")
    assert (after.count("\r\n") == after.count("\n")) == (text.count("\r\n") == text.count("\n"))


def test_the_rest_of_the_file_keeps_its_bytes_and_its_order():
    head = f'# Ours.\nname = "prod"\n\n{QUEUE}rules = [\n    "{OLD}",  # Since May.\n'
    tail = f'\n# About the target.\n[[target]]\nmatch="a"\n\n\n# About the far queue.\n{ELSEWHERE}'

    after = updated(f"{head}]\n{tail}")

    assert after.startswith(f'{head}    "{NEW}",\n]\n')
    assert f'    "{ROLE}",\n]\n{tail}' in after


def test_wildcards_and_a_narrowed_endpoint_are_left_as_they_are():
    wild = f'rules = ["{rule_arn("*")}"]\ntargets = ["{arn("sqs", "o*")}", "{HOOK}", "{CLUSTER}"]\n'
    narrow = f'arn = "{HOOK}"\nconnection = "{LOGIN}"\nendpoint = "https://crm.test/in/*"\n'
    task = f'ecs_task = [{{ arn = "{CLUSTER}", definition = "{SHIP}", roles = "{ROLE}" }}]\n'
    text = f"{QUEUE}{wild}{task}[[queue.api_destination]]\n{narrow}"

    assert updated(text, replace(LIVE, targets=LIVE.targets[:3])) == text


def test_a_task_gains_its_new_role_and_one_named_by_revision_gains_only_the_next():
    def task(definition):
        table = f'arn = "{CLUSTER}"\ndefinition = "{definition}"\nroles = ["{OTHER_ROLE}"]\n'
        return section(f'{QUEUE}targets = "{CLUSTER}"\n[[queue.ecs_task]]\n{table}').ecs_task

    assert task(SHIP) == (EcsTask(CLUSTER, SHIP, (OTHER_ROLE, ROLE)),)
    assert [each.definition for each in task(f"{SHIP}:3")] == [f"{SHIP}:3", f"{SHIP}:4"]


def test_what_is_commented_out_stays_out():
    without_rule = section(f'{QUEUE}rules = [\n  # "{NEW}",\n]\n')
    without_target = section(f"{QUEUE}targets = [] # Not '{CLUSTER}'.\n")
    without_queue = f'{QUEUE}\n# [[queue]]\n# arn = "{NEW_DLQ}"\n# rules = ["{NEW}"]\n'

    assert (without_rule.rules, without_rule.targets, without_rule.details) == ((OLD,), (ORDERS,), ())
    assert (set(without_target.targets), without_target.details) == ({ORDERS, HOOK}, (TO_CRM,))
    assert [each.rules for each in load.parse(updated(without_queue).encode()).queue] == [(NEW, OLD)]


def test_a_queue_with_its_own_role_gains_only_what_the_relay_needs():
    ours = section(f'{QUEUE}role = "{ROLE}"\n')

    assert (ours.rules, ours.targets, ours.details) == ((), (HOOK,), (TO_CRM,))


def test_init_describes_each_target_but_writes_no_secret(estate, terminal):
    dlq, jobs = estate.queue("dlq"), arn("batch", "job-queue/jobs")
    hook, login = estate.destination("crm", "https://crm.test/hooks/s3cret?key=s3cret")
    estate.rule("crm", hook, dlq)
    estate.rule("basic", estate.destination("basic", "https://shop:s3cret@erp.test/in")[0], dlq)
    estate.rule("task", CLUSTER, dlq, EcsParameters=estate.task("ship", taskRoleArn=ROLE))
    estate.rule("next", CLUSTER, dlq, EcsParameters=estate.task("ship", executionRoleArn="other"))
    estate.rule("job", jobs, dlq, BatchParameters={"JobDefinition": "pack:3", "JobName": "pack"})

    [report] = terminal.records("init")

    destination, task, job = load.parse(FILE.read_bytes()).adopted[dlq].details
    assert destination == ApiDestination(hook, login, "https://crm.test/*")
    assert (task.definition, set(task.roles)) == (SHIP, {ROLE, OTHER_ROLE})
    assert job == BatchJob(jobs, arn("batch", "job-definition/pack"))
    assert "Write its [[queue.api_destination]] yourself" in report["queues"][0]["warnings"][0]
    assert "s3cret" not in FILE.read_text() + str(report)


def test_update_extends_a_queue_that_redrive_reads_and_shows_the_diff(estate, terminal):
    estate.rule("old")
    estate.rule("teams", dlq=estate.read_queue("teams-own"))
    real = Path("real.toml")
    real.write_text(text := f'[[queue]]\narn = "{estate.dlq}"\n')
    real.chmod(0o640)
    FILE.symlink_to(real)

    assert f'+    "{OLD}",' in terminal.run("init", "--update", "--no-file").stdout
    assert real.read_text() == text
    [report] = terminal.records("init", "--update")

    assert (report["changed"], report["extended"], report["adopted"]) == (True, [estate.dlq], [])
    assert load.parse(real.read_bytes()).adopted[estate.dlq].targets == (estate.sink,)
    assert (FILE.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert "Nothing was found to add" in terminal.run("init", "--update").stdout


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "leave --update out"),
        ("name =", "not valid TOML"),
        (f'{QUEUE}rules = "*"', "within one service"),
    ],
)
def test_a_bad_file_is_refused_before_any_call(terminal, text, said):
    if text:
        FILE.write_text(text)
    result = terminal.run("init", "--update")

    assert (result.exit_code, terminal.calls) == (2, [])
    assert said in " ".join(result.stderr.split())
    assert (FILE.read_text() if FILE.exists() else None) == text


def test_an_edit_that_is_saved_during_the_scan_is_kept(estate, terminal):
    estate.rule("old", dlq=estate.queue("dlq"))
    FILE.write_text("")
    terminal.replies["ListRules"] = lambda call, request: (FILE.write_text('name = "mine"'), call(request))[1]
    terminal.run("init", "--update")

    config = load.parse(FILE.read_bytes())
    assert (config.name, list(config.adopted)) == ("mine", [DLQ])
