import html
import json
import re
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from botocore.exceptions import ReadTimeoutError

from redrive.aws.operator import residency
from redrive.console import pending
from redrive.core.config import load
from redrive.core.jobs.controls import Limit, Pause
from redrive.core.jobs.records import Job
from tests.console.visitor import denied, links, words
from tests.support.messages import QUEUE, SIBLING, arn


def test_a_job_is_over_the_previewed_letters_and_is_the_clis_own(account, me):
    account.triage(first := denied())
    incident = account.letters()[0].incident
    preview = me.post(f"/retry?incident={incident}").location
    assert "Retry 1 letter?" in me.read(preview)
    account.triage(denied())

    job = me.post(preview, reason="policy mended").location
    account.sweep()

    assert account.bodies(QUEUE) == [first.body]
    assert "1 delivered" in me.read(job)
    (record,) = account.records("list", "--jobs")
    assert (record["reason"], record["selection"]) == ("policy mended", f"--incident {incident}")
    assert record["caller"] in me.read(job)
    assert "policy mended" in me.read("/jobs")


def test_confirming_many_times_at_once_starts_one_job(account, me):
    account.triage(denied())
    preview = me.post("/retry").location
    with ThreadPoolExecutor(4) as pool:
        places = set(pool.map(lambda _: me.post(preview).location, range(4)))
    (job,) = account.ledger.read(Job)
    assert places == {me.rooted(f"/jobs/{job.id}")}


def test_a_stale_preview_starts_nothing(account, me):
    account.triage(denied())
    preview = me.post("/discard").location
    account.clock.shift(pending.LIFE + 1)
    assert "expired" in words(me.refusal(preview))
    assert account.ledger.read(Job) == []


def test_an_edit_shows_its_diff_and_sends_what_was_typed(account, me):
    account.triage(denied(body='{"currency": "EURO", "total": 19.90, "note": "a\u00a0\x7fb"}'))
    (letter,) = account.letters()
    (text,) = links(
        me.get(f"/retry?letter={letter.id}&edit=yes"), r'(?s)name="payload"[^>]*>(.*?)</textarea>'
    )
    url = f"/retry?letter={letter.id}"
    assert "was not changed" in words(me.refusal(url, payload=text.replace("\n", "\r\n")))
    assert "{ half typed" in words(me.refusal(url, payload="{ half typed"))

    preview = me.post(url, payload=text.replace("EURO", "EUR")).location
    assert '- "currency": "EURO", + "currency": "EUR",' in me.read(preview)
    me.post(preview)
    account.sweep()

    assert account.bodies(QUEUE) == ['{"currency": "EUR", "total": 19.90, "note": "a\u00a0\x7fb"}']


def test_a_retry_can_be_limited_patched_and_redirected(account, me):
    account.triage(denied(), denied())
    patch = '[{"op": "add", "path": "/detail/late", "value": true}]'
    me.order("/retry?state=held", limit="1", rate="5", to=SIBLING, patch=patch)
    account.sweep()
    assert [json.loads(body)["detail"] for body in account.bodies(SIBLING)] == [{"late": True}]
    assert account.ledger.read(Job)[0].rate == 5


def test_a_redirect_obeys_a_residency_policy_deployed_after_launch(account, me, monkeypatch):
    account.triage(denied())
    abroad = arn("sqs", "orders.fifo", region="eu-west-1")
    boto3.client("sqs", "eu-west-1").create_queue(QueueName="orders.fifo", Attributes={"FifoQueue": "true"})
    me.post("/retry", to=abroad)
    policy = load.parse(b'[residency]\nallowed_regions = ["us-east-1"]')
    monkeypatch.setattr(residency, "deployed", lambda clients, names: policy)
    assert "Name a target in a region" in words(me.refusal("/retry", to=abroad))


@pytest.mark.parametrize(
    ("url", "fields", "says"),
    [
        ("/retry", {"rate": "fast"}, "Rate: write letters a second"),
        ("/retry", {"patch": "{}"}, "not a JSON Patch"),
        ("/retry?cause=crashed", {}, "Nothing to retry"),
        ("/discard", {"to": SIBLING}, "Only a retry"),
    ],
)
def test_a_mistake_comes_back_with_its_remedy(account, me, url, fields, says):
    account.triage(denied())
    assert says in words(me.refusal(url, **fields))


def test_what_is_discarded_can_be_restored(account, me):
    account.triage(denied({"test": "yes"}), denied())
    me.order("/discard?text=yes")
    account.sweep()
    assert account.totals() == {"held": 1, "discarded": 1}
    me.order("/restore")
    account.sweep()
    assert account.totals() == {"held": 1, "parked": 1}


def test_a_cancelled_job_sends_nothing_more(account, me):
    account.triage(denied())
    job = me.order("/retry")
    me.post(f"{job}/cancel")
    account.sweep()
    assert "1 left as they were" in me.read(job)
    assert account.bodies(QUEUE) == []


def test_a_mute_holds_the_alert_until_it_is_lifted(account, me):
    account.triage(denied())
    page = f"/incidents/{account.letters()[0].incident}"
    subject = f"subject={account.letters()[0].incident}"
    me.refusal(f"/mute?{subject}")
    me.post(f"/mute?{subject}", reason="migration", **{"for": "2h"})
    account.sweep()
    assert account.alerts() == []
    assert "(migration)" in me.read(page)
    me.post(f"/unmute?{subject}")
    account.sweep()
    assert len(account.alerts()) == 1


def test_a_mute_is_in_the_list_of_jobs(account, me):
    account.triage(denied())
    me.post(f"/mute?subject={account.letters()[0].incident}", reason="migration", **{"for": "2h"})
    assert "Mute · migration" in me.read("/jobs")


def test_once_the_functions_are_gone_every_page_says_so_and_no_job_is_started(account, me):
    account.triage(denied())
    preview = me.post("/retry").location
    assert "are gone" not in me.read("/")
    account.destroyed = True
    account.clock.shift(10)
    assert all("are gone from us-east-1" in me.read(page) for page in ("/", "/jobs"))
    assert "No job was started" in words(me.refusal(preview))
    assert account.ledger.read(Job) == []


def test_confirming_again_after_a_lost_reply_starts_no_second_job(account, me):
    def lose_the_reply(operation, request, call):
        reply = call()
        if operation == "PutItem" and account.ledger.read(Job):
            raise ReadTimeoutError(endpoint_url="dynamodb")
        return reply

    account.triage(denied())
    preview, healthy = me.post("/retry", to=SIBLING, copy="on").location, account.intercept
    account.intercept = lose_the_reply
    assert "Check the network" in words(me.refusal(preview))
    account.intercept = healthy

    page = me.post(preview).location
    account.sweep()

    assert [me.rooted(f"/jobs/{job.id}") for job in account.ledger.read(Job)] == [page]
    assert len(account.bodies(SIBLING)) == 1


@pytest.mark.parametrize("by_way_of_the_form", [True, False])
def test_what_was_typed_for_a_job_that_is_done_is_not_offered_for_the_next(account, me, by_way_of_the_form):
    account.triage(denied())
    me.post(me.post("/retry?state=held", to=SIBLING).location, reason="moved house")
    account.sweep()  # Nobody is watching the job's page.
    account.triage(denied())
    if by_way_of_the_form:
        assert SIBLING not in me.get("/retry?state=held").text
    assert "moved house" not in me.get(me.post("/retry?state=held").location).text


def test_an_old_preview_that_expires_does_not_replace_what_was_typed_since(account, me):
    account.triage(denied())
    old = me.post("/retry", rate="7").location
    account.clock.shift(pending.LIFE + 1)
    me.post("/retry", rate="9")
    assert 'name="rate" value="9"' in me.refusal(old).text


def test_back_from_a_preview_finds_an_incident_however_its_id_was_typed(account, me):
    account.triage(denied())
    incident = account.letters()[0].incident
    preview = me.post(f"/retry?incident={incident.removeprefix('i-').upper()}").location
    assert f"Incident {incident}" in me.read(me.post(preview, back="").location)
    assert account.ledger.read(Job) == []


def outcome_links(me, job):
    """How many letters each outcome's link lists."""
    found = {}
    for url, text in re.findall(r'<li><a href="([^"]+)">(.*?)</a></li>', me.get(job).text):
        (part,) = links(me.get(html.unescape(url)), r'data-part="([^"]+)"')
        found[re.sub("<.*?>", "", text).partition(":")[0]] = me.get(part).text.count('class="row"')
    return found


def test_an_outcome_never_links_to_the_letters_of_another(account, me):
    account.triage(*(denied() for _ in range(3)))
    preview = me.post("/discard").location
    me.order("/retry", limit="1")
    account.sweep()
    job = me.post(preview).location
    account.sweep()
    assert "1 skipped: already delivered" in me.read(job)
    assert outcome_links(me, job) == {"2 discarded": 2}


def test_letters_that_a_patch_did_not_fit_are_linked_to(account, me):
    account.triage(denied({"a": 1}), denied({"a": 1}), denied())
    job = me.order("/retry", patch='[{"op": "remove", "path": "/detail/a"}]')
    account.sweep()
    assert outcome_links(me, job) == {"2 delivered": 2, "1 not sent": 1}


def test_a_control_is_for_its_own_target_though_that_has_a_star_in_its_arn(account, me):
    starred, other = (arn("execute-api", f"a1/prod/POST/orders/{last}") for last in ("*", "refunds"))
    account.triage(denied(target=starred), denied(target=other))

    me.post(f"/pause?subject={starred}")
    me.post(f"/limit?subject={starred}", rate="1")
    assert [each.id for each in (*account.ledger.read(Pause), *account.ledger.read(Limit))] == [starred] * 2

    me.post(f"/pause?subject={other}")
    me.post(f"/resume?subject={starred}")
    assert [each.id for each in account.ledger.read(Pause)] == [other]


def test_resuming_every_target_says_that_it_lifts_the_pauses_of_single_ones(me):
    assert "also lifts" in me.read("/resume")
    assert "also lifts" not in me.read(f"/resume?subject={QUEUE}")


def test_a_limit_is_checked_against_the_settings_that_are_deployed_now(account, me):
    account.configure('[[target]]\nmatch = "*"\nrate = 5')
    assert "is 5 a second" in words(me.refusal(f"/limit?subject={QUEUE}", rate="20"))
    account.configure('[[target]]\nmatch = "*"\nrate = 50')
    me.post(f"/limit?subject={QUEUE}", rate="20")
    assert [each.rate for each in account.ledger.read(Limit)] == [20]


def test_no_job_is_recorded_under_the_name_of_someone_whose_credentials_have_been_replaced(account, me):
    def as_another(operation, request, call):
        return call() | ({"Arn": colleague} if operation == "GetCallerIdentity" else {})

    colleague = "arn:aws:iam::123456789012:user/colleague"
    account.triage(denied())
    preview = me.post("/retry", rate="7").location
    account.intercept = as_another

    form = me.refusal(preview, reason="mended")

    assert account.ledger.read(Job) == []
    assert f"now those of {colleague}" in words(form)
    assert 'name="rate" value="7"' in form.text
    me.order("/retry", rate="7")
    assert [job.caller for job in account.ledger.read(Job)] == [colleague]


def test_a_form_that_is_opened_again_has_what_was_typed_but_not_an_old_refusal(account, me):
    assert "Nothing to retry" in words(me.refusal("/retry", rate="7"))
    account.triage(denied())
    form = me.get("/retry")
    assert "Nothing to retry" not in words(form)
    assert 'name="rate" value="7"' in form.text
