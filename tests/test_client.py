import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
import time_machine

import redrive
from redrive import Client, InputError, NothingSelected, RedriveError
from tests.support.messages import QUEUE, dead_letter, event


@pytest.fixture
def client(account):
    account.triage(
        *(dead_letter("INVALID_PARAMETER", body=event({"n": n, "currency": "EURO"})) for n in range(3))
    )
    return Client(region="us-east-1")


def test_letters_are_read_repaired_and_sent(account, client):
    letters = list(client.letters(state="parked", since=datetime.now(UTC) - timedelta(hours=1)))
    assert "EURO" in letters[0].payload
    assert "EURO" not in repr(letters[0])

    def repair(text):
        if '"n": 2' in text:
            raise KeyError(text)
        return text.replace("EURO", "EUR")

    job = client.retry(incident=letters[0].incident, repair=repair, reason="currency")
    assert job.wait(on_progress=lambda job: account.sweep()).status == redrive.JobStatus.PARTIAL
    assert (
        job.outcomes
        == client.job(job.id).outcomes
        == {"delivered": 2, "not sent: the repair raised KeyError": 1}
    )
    assert ["EURO" in body for body in account.bodies(QUEUE)] == [False, False]
    status = client.status()
    assert (status.delivered, [each.count for each in status.incidents]) == (2, [1])


def test_text_is_found_in_other_capitals_only_if_that_is_asked_for(client):
    counts = [len(list(client.letters(contains="euro", ignore_case=each))) for each in (False, True)]
    assert counts == [0, 3]


def test_a_plan_changes_nothing_until_it_is_started_and_starts_once(account, client):
    plan = client.plan_retry(where="detail.n < `2`", patch=[{"op": "remove", "path": "/detail/currency"}])
    assert (len(plan), plan.describe()["outcomes"]) == (2, {"delivered": 2})
    assert account.records("list", "--jobs") == []
    assert plan.start().id == plan.start().id


def test_a_job_can_be_paused_waited_for_and_cancelled(account, client):
    assert client.pause("fulfilment") == [QUEUE]
    job = client.retry(all=True)
    with pytest.raises(RedriveError, match="has not ended after 5 s"):
        job.wait(5)
    job.cancel()
    assert client.resume() == [QUEUE]
    account.sweep()
    assert (job.refresh().status, account.bodies(QUEUE)) == ("cancelled", [])


def test_letters_are_discarded_and_restored(account, client):
    letter = next(client.letters())
    for act, state in ((client.discard, "discarded"), (client.restore, "parked")):
        act(letter.id)
        account.sweep()
        assert client.letter(letter.id).state == state


@pytest.mark.parametrize(
    ("call", "error", "says"),
    [
        (lambda client: client.letters(stat="parked"), InputError, 'did you mean "state"'),
        (lambda client: client.letters(state="parkd"), InputError, 'did you mean "parked"'),
        (lambda client: client.discard(incident=[]), InputError, "at least one value"),
        (lambda client: client.discard(incident=None), InputError, "may not be a NoneType"),
        (lambda client: client.discard(), InputError, "Say which letters"),
        (lambda client: client.retry(all=True, repair=str.encode), InputError, "returned a bytes"),
        (lambda client: client.retry(*[]), InputError, "Say which letters"),
        (lambda client: client.restore(*[]), InputError, "Say which letters"),
        (lambda client: client.discard(all="maybe"), InputError, "all is 'maybe'"),
        (lambda client: client.discard(list(client.letters())), InputError, "id is"),
        (lambda client: client.letter(None), InputError, "id is None"),
        (lambda client: client.pause(["fulfilment"]), InputError, "target is"),
        (lambda client: client.retry(all=True, repair=None), InputError, "give a function"),
        (lambda client: client.retry(all=True, template=Path("a.txt")), InputError, "template is"),
        (lambda client: client.retry(all=True, repair=int), RedriveError, "the repair raised ValueError"),
        (lambda client: client.plan_retry(all=True).start("x" * 1001), InputError, "1,000 characters"),
        (lambda client: client.retry(rate=0), InputError, "0.01 or more"),
        (lambda client: client.retry(state="held"), NothingSelected, "no letter that is"),
        (lambda client: Client(deployment="other").status(), RedriveError, "No Redrive deployment named"),
    ],
)
def test_a_mistake_is_a_redrive_error_that_names_it(client, call, error, says):
    with pytest.raises(error, match=says):
        call(client)


def test_its_names_cost_nothing_until_they_are_used():
    code = "import sys, redrive.cli; print({'boto3', 'redrive.api'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert all(isinstance(getattr(redrive, name), type) for name in redrive.__all__)


def test_a_time_with_no_zone_is_local_as_everywhere_in_python(account, client):
    with time_machine.travel(datetime.now(ZoneInfo("Asia/Tokyo"))):
        assert len(list(client.letters(since=datetime.now() - timedelta(hours=1)))) == 3  # noqa: DTZ005
