import json
import shlex
import time
from pathlib import Path

import boto3
import pytest

from redrive.flows.jobs import rewrites
from tests.support.messages import FIFO, QUEUE, SIBLING, arn, dead_letter, denial, event, message

TEMPLATE = '{"order": <id>, "note": "<note>"}'


def retry(account, *arguments):
    result = account.redrive("retry", *arguments, "--yes", "--no-wait", "--json")
    assert result.exit_code == 0, result.stderr
    account.said = " ".join(result.stderr.split())
    account.sweep()
    return account.records("show", json.loads(result.stdout)["id"])[0]


def parked(*bodies, **how):
    return [dead_letter("INVALID_PARAMETER", body=body, **how) for body in bodies]


def test_through_sends_what_was_previewed_and_keeps_the_original(account, monkeypatch):
    monkeypatch.setattr(rewrites, "_PAGE_LETTERS", 2)
    bodies = [f'"EURO; $(touch ran) {n}"' for n in range(5)]
    account.triage(*parked(*bodies, '"bad"', '"fine"'))
    command = (
        'echo run >> runs; text=$(cat); case $text in *bad*) echo "no: $text" >&2; exit 5;; esac; '
        'echo "$text" | sed s/EURO/EUR/'
    )
    job = retry(account, "--through", command)

    assert job["outcomes"] == {"delivered": 6, "not sent: the command exited with status 5": 1}
    assert job["status"] == "partial"
    assert sorted(account.bodies(QUEUE)) == [*(each.replace("EURO", "EUR") for each in bodies), '"fine"']
    assert (Path("runs").read_text().count("run"), Path("ran").exists()) == (7, False)
    for said in ("6 sent", "1 not sent: the command exited with status 5", 'no: "bad"', '+"EUR; $(touch'):
        assert said in account.said
    (letter,) = account.records("list", "--contains", "ran) 3")
    assert account.records("show", letter["id"])[0]["original_payload"] == bodies[3]
    assert account.totals() == {"delivered": 6, "parked": 1}


@pytest.mark.parametrize(
    ("command", "status", "says"),
    [
        ("sleep 30 & wait", 1, "timed out after 1s"),
        ("true", 1, "left it empty"),
        ("yes", 1, "printed more than 16 MiB"),
        (r"printf '\377'", 1, "other than UTF-8"),
        ("no-such-program", 2, "could not start the command"),
    ],
)
def test_a_command_that_fails_on_every_letter_starts_no_job(account, command, status, says):
    account.triage(*parked("{}"))
    result = account.redrive("retry", "--through", command, "--timeout=1s", "--yes")
    assert (result.exit_code, says in " ".join(result.stderr.split())) == (status, True)
    assert account.records("list", "--jobs") == []


def broken(account, *notes):
    account.add_target(
        QUEUE, InputTransformer={"InputPathsMap": {"id": "$.id", "note": "$.n"}, "InputTemplate": TEMPLATE}
    )
    account.triage(*(dead_letter("INVALID_JSON", body=f'{{"order": 7, "note": "{note}"}}') for note in notes))


def test_the_diagnosis_offers_a_rerender_that_mends_the_letters(account):
    broken(account, 'a 5" nail', "two\nlines")
    (incident,) = account.records("status")[0]["incidents"]
    command = shlex.split(account.records("show", incident["id"])[0]["next"])
    assert "--rerender" in command
    assert "Cannot be sent" not in account.redrive("show", incident["id"]).stdout
    assert retry(account, *command[2:])["status"] == "done"
    assert sorted(json.loads(body)["note"] for body in account.bodies(QUEUE)) == ['a 5" nail', "two\nlines"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_old_template_can_be_given_and_what_does_not_fit_stays(account, encoding):
    broken(account, 'a 5" nail')
    account.triage(dead_letter("INVALID_JSON", body='{"order": , "note": ""}'))
    account.add_target(QUEUE)
    assert "must be given" in " ".join(account.redrive("retry", "--rerender", "--yes").stderr.split())
    Path("old.txt").write_text(TEMPLATE + "\r\n", encoding)
    assert retry(account, "--template", "old.txt")["outcomes"] == {
        "delivered": 1,
        "not sent: a placeholder outside quotes had no value, or lost its quotes": 1,
    }
    assert account.totals() == {"delivered": 1, "parked": 1}


def test_a_command_that_changes_nothing_does_not_make_broken_text_sendable(account):
    account.triage(dead_letter("INVALID_JSON", body='"say "hi""'))
    assert retry(account, "--through", "cat")["status"] == "failed"
    assert account.bodies(QUEUE) == []


def test_again_sends_a_delivered_letter_past_every_deduplication(account):
    account.add_fifo()
    account.triage(letter := dead_letter(target=FIFO))
    account.sweep()
    assert account.redrive("retry", "--again", "--yes").exit_code == 2
    for _ in range(2):
        job = retry(account, "--again", "--all")
        assert (job["verb"], job["status"], job["delivered"]) == ("resend", "done", 1)
    assert "gets each event a second time" in account.said
    assert account.bodies(FIFO) == [letter.body] * 3
    assert (account.totals(), account.letters()[0].reason) == ({"delivered": 1}, f"sent again by {job['id']}")


def test_a_resend_that_fails_says_so_and_leaves_the_letter_delivered(account):
    account.triage(dead_letter())
    account.sweep()
    account.sqs.delete_queue(QueueUrl="fulfilment")
    job = retry(account, "--again", "--all")
    assert (job["status"], job["failed"], account.totals()) == ("failed", 1, {"delivered": 1})


def test_a_copy_changes_no_letters_state_and_the_real_retry_still_sends(account):
    account.triage(held := dead_letter("NO_PERMISSIONS", denial(), body=event({"currency": "EURO"})))
    job = retry(account, "--copy", "--to", SIBLING, "--through", "sed s/EURO/EUR/")
    assert (job["verb"], job["status"], job["outcomes"]) == ("copy", "done", {"copied": 1})
    assert (account.bodies(SIBLING), account.totals()) == ([held.body.replace("EURO", "EUR")], {"held": 1})
    retry(account)
    assert account.bodies(QUEUE) == [held.body]


def test_a_pause_holds_a_copy(account):
    account.triage(*parked("{}"))
    account.records("pause", SIBLING, "--yes")
    assert retry(account, "--copy", "--to", SIBLING)["status"] == "running"
    assert account.bodies(SIBLING) == []


def test_a_message_that_names_no_target_goes_where_it_is_told_with_its_attributes_and_group(account):
    fifo = account.create_queue("payments.fifo")
    account.triage(message("not even JSON", {"NServiceBus.MessageId": "42"}))
    assert retry(account, "--to", fifo)["outcomes"] == {
        "not sent: the target is FIFO, and nothing names a message group": 1
    }
    assert retry(account, "--to", fifo, "--group-id", "repairs")["status"] == "done"
    (arrived,) = account.take(fifo)
    assert (arrived["Body"], arrived["Attributes"]["MessageGroupId"]) == ("not even JSON", "repairs")
    assert arrived["MessageAttributes"]["NServiceBus.MessageId"]["StringValue"] == "42"


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--copy"], "--copy needs --to"),
        (["--group-id=a"], "--group-id needs --to"),
        (["--copy", "--to", QUEUE], "own target"),
        (["--through=cat", "--rerender"], "not both"),
    ],
)
def test_options_that_make_no_sense_together_are_refused(account, options, says):
    account.triage(*parked("{}"))
    result = account.redrive("retry", *options, "--yes")
    assert (result.exit_code, says in result.stderr) == (2, True)


def test_the_first_releases_dispatch_is_given_no_job_that_it_would_misread(account):
    account.triage(*parked("{}"))
    account.dispatch_answers = lambda event, context: None
    result = account.redrive("retry", "--through", "echo 1", "--yes")
    assert (result.exit_code, "deploy again" in result.stderr) == (1, True)


def test_a_resend_does_not_take_a_redirected_letter_to_the_target_that_never_got_it(account):
    account.triage(*parked("{}"))
    retry(account, "--to", SIBLING)
    (preview,) = account.records("retry", "--again", "--all", "--dry-run")
    expected = {f"not sent: it went to {SIBLING} instead of its own target, so say where to send it": 1}
    assert preview["outcomes"] == retry(account, "--again", "--all")["outcomes"] == expected
    assert retry(account, "--again", "--all", "--to", SIBLING)["status"] == "done"
    assert (account.bodies(QUEUE), account.bodies(SIBLING)) == ([], ["{}"] * 2)


def test_a_dry_run_has_the_outcomes_that_the_report_would(account):
    account.triage(*parked("{}"))
    assert account.records("retry", "--copy", "--to", SIBLING, "--dry-run")[0]["outcomes"] == {"copied": 1}
    failed = account.redrive("retry", "--through", "echo why >&2; false", "--dry-run", "--json")
    assert (failed.exit_code, json.loads(failed.stdout)["failed_repairs"][0]["detail"]) == (1, "why")


@pytest.mark.parametrize("command", ["cat", "cat; echo"])
def test_a_command_that_changes_nothing_changes_no_line_end(account, command):
    account.triage(*parked(*(bodies := ["a", "b\r", "c\r\nd"])))
    retry(account, "--through", command)
    assert sorted(account.bodies(QUEUE)) == bodies


@pytest.mark.parametrize("as_saved", [str, json.dumps, lambda text: json.dumps([text], indent=4)])
@pytest.mark.parametrize("template", ['"[<level>] <text>"', '{"text": "[<level>] <text>"}'])
def test_a_template_is_read_as_it_is_or_as_a_query_prints_it(account, template, as_saved):
    rendered = template.replace("<level>", "low")
    account.triage(dead_letter("INVALID_JSON", body=rendered.replace("<text>", 'a 5" nail')))
    Path("old.txt").write_text(as_saved(template))
    retry(account, "--template", "old.txt")
    assert account.bodies(QUEUE) == [rendered.replace("<text>", r"a 5\" nail")]


def test_large_rewrites_are_previewed_in_invocations_that_lambda_would_take(account):
    sizes, answer = [], account.dispatch_answers
    account.dispatch_answers = lambda event, context: (
        sizes.append(len(json.dumps(event))) or answer(event, context)
    )
    account.triage(*parked(*(bodies := [f"{n}" + '"\\é' * 240_000 for n in range(5)])))
    assert retry(account, "--through", "sed s/^/x/")["outcomes"] == {"delivered": 5}
    assert 2 << 20 < max(sizes) < 6 << 20
    assert sorted(account.bodies(QUEUE)) == [f"x{each}" for each in bodies]


@pytest.mark.parametrize(
    ("text", "says"), [("", "has no <placeholder>"), ('{"InputTemplate": "<a>",}', "valid JSON")]
)
def test_a_file_that_is_no_template_is_not_blamed_on_the_letters(account, text, says):
    Path("old.txt").write_text(text)
    result = account.redrive("retry", "--template", "old.txt")
    assert (result.exit_code, says in result.stderr) == (2, True)


@pytest.mark.parametrize("options", [("--again",), ("--again", "--copy", "--to", SIBLING)])
def test_the_rate_of_whoever_gets_them_holds_for_a_resend_and_a_copy(account, options):
    account.triage(*(dead_letter() for _ in range(6)))
    account.sweep()
    account.records("limit", options[-1] if "--to" in options else QUEUE, "--rate=1", "--yes")
    began = time.time()
    assert retry(account, *options, "--all")["status"] == "done"
    assert max(each.changed_at for each in account.letters()) - began >= 5


def test_dispatch_sends_no_copy_to_a_region_that_residency_forbids(account):
    account.triage(*parked("{}"))
    boto3.client("sqs", "eu-west-1").create_queue(QueueName="far")
    far = arn("sqs", "far", region="eu-west-1")
    (job,) = account.records("retry", "--copy", "--to", far, "--yes", "--no-wait")
    account.configure('residency = {allowed_regions = ["us-east-1"], enforce_in_transit = true}')
    account.sweep()
    (outcome,) = account.records("show", job["id"])[0]["outcomes"]
    assert ("residency forbids eu-west-1" in outcome, account.count("SendMessageBatch")) == (True, 0)
    assert account.totals() == {"parked": 1}
