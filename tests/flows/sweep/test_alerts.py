import json
import uuid
from collections import Counter

import pytest
from greenlet import getcurrent

from redrive.aws.delivery.routes import ROUTES
from redrive.core.incidents.activity import IncidentActivity
from redrive.core.incidents.alert_state import AlertCondition, AlertState
from redrive.core.incidents.rule_health import RuleMetrics
from redrive.core.jobs.controls import Pause
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Origin, State
from redrive.core.letters.selectors import Selectors
from redrive.flows import controls
from redrive.presentation.diagnosis import NEVER_SENT
from tests.simulation.scheduler import START, Faults
from tests.simulation.world import Simulation
from tests.support.messages import FUNCTION, QUEUE, SIBLING, arn, dead_letter, denial, event, suffix

MINUTE, HOUR, DAY = 60, 3600, 86400
GATEWAY = arn("execute-api", "abc123/prod/POST/orders/*")


def denied(count=1, **how):
    return [dead_letter("NO_PERMISSIONS", denial(), **{"body": event(at=START), **how}) for _ in range(count)]


def told(simulation):
    """The news and severity of the alerts since this was last asked."""
    alerts, simulation.alerts[:] = list(simulation.alerts), []
    return [f"{alert.attributes['news']} {alert.severity}" for alert in alerts]


def after(simulation, seconds, messages=()):
    simulation.dead_letter(list(messages))
    simulation.run(seconds)
    return told(simulation)


def five_causes(number, random):
    request, session = (str(uuid.UUID(int=random.getrandbits(128))) for _ in range(2))
    role = f"arn:aws:sts::123456789012:assumed-role/sender/{session}"
    url = f"https://abc123.execute-api.us-east-1.amazonaws.com/prod/orders/{number}"
    code, text, target = [
        ("NO_PERMISSIONS", denial(role, "sqs:sendmessage", kind="identity", request=request), QUEUE),
        ("NO_PERMISSIONS", denial(role, "kms:GenerateDataKey", kind="identity", request=request), QUEUE),
        (
            "NO_RESOURCE",
            f"Gone at {number}. {suffix('L', 404, 'ResourceNotFoundException', request)}",
            FUNCTION,
        ),
        ("UNKNOWN", f'Got status code "422" while trying to invoke "POST {url}".', GATEWAY),
        ("THROTTLING", f"Slow down. {suffix('AmazonSQS', 400, 'RequestThrottled', request)}", SIBLING),
    ][number % 5]
    return dead_letter(code, text, target=target, body=event(at=START))


def test_10000_letters_of_five_causes_in_concurrent_runs_make_five_incidents_and_a_sixth_is_not_hidden():
    simulation = Simulation(faults=Faults(conflict=0.3), alerts=True)
    messages = [five_causes(number, simulation.random) for number in range(10_000)]
    simulation.dead_letter(messages[:5000], batch=100)
    simulation.run(0.1)
    simulation.dead_letter(messages[5000:], batch=100)
    simulation.run(30)
    assert sorted(each.received for each in simulation.ledger.books.values()) == [2000] * 5
    simulation.dead_letter([dead_letter("INVALID_JSON", body="[1,,2]")])
    simulation.run(10 * MINUTE)

    decoded = Counter(
        each.attributes["incident"] for each in simulation.alerts if each.attributes["news"] == "open"
    )
    needing = [each.id for each in simulation.ledger.books.values() if each.cause != "throttled"]
    assert (len(needing), decoded) == (5, Counter(needing))


def test_an_incidents_life():
    simulation = Simulation(alerts=True)
    assert after(simulation, 2, denied(3)) == ["open critical"]
    assert after(simulation, 5 * MINUTE, denied(26)) == []
    assert after(simulation, MINUTE, denied(1)) == ["escalating critical"]
    assert after(simulation, DAY - 2 * MINUTE) == []
    assert after(simulation, 4 * MINUTE) == ["reminder critical"]
    simulation.order(Verb.RETRY)
    assert told(simulation) == ["resolved info"]
    assert after(simulation, 2 * DAY) == []
    assert after(simulation, 2, denied()) == ["regressed critical"]


def test_a_relapse_between_two_sweeps_is_told_though_the_counters_cannot_prove_it_one():
    simulation = Simulation(alerts=True)
    assert after(simulation, 5 * MINUTE, denied(3)) == ["open critical"]
    simulation.services.nudges.alerts = lambda: None
    simulation.order(Verb.DISCARD, wait=1)
    assert after(simulation, MINUTE, denied()) == ["open critical"]


def test_parked_letters_warn_at_once_and_delivered_ones_say_nothing():
    simulation = Simulation(alerts=True)
    assert after(simulation, 2, [dead_letter("INVALID_PARAMETER")]) == ["open warning"]
    assert after(simulation, HOUR, [dead_letter(body=event(at=START))]) == []


@pytest.mark.parametrize(("toml", "minutes"), [("", 10), ('alerts.alert_after = "30m"', 30)])
def test_waiting_letters_alert_only_when_the_outage_outlasts_alert_after(toml, minutes):
    simulation = Simulation(toml=toml, alerts=True)
    simulation.targets[QUEUE].failing = "InternalError"
    assert after(simulation, minutes * MINUTE - 1, [dead_letter(body=event(at=START))]) == []
    assert after(simulation, MINUTE + 2) == ["open warning"]
    simulation.targets[QUEUE].failing = ""
    assert after(simulation, 5 * MINUTE) == ["resolved info"]


def test_a_long_healthy_drain_is_no_outage_but_letters_near_max_age_are_news():
    simulation = Simulation(toml='[[target]]\nmatch = "*"\nrate = 0.1\nmax_age = "1h"', alerts=True)
    assert after(simulation, 47 * MINUTE, [dead_letter(body=event(at=START)) for _ in range(330)]) == []
    simulation.run(5 * MINUTE)
    assert "near their max_age" in " ".join(simulation.alerts[0].text.split())


def throttled(simulation, count=1, **how):
    return [dead_letter(body=event(at=simulation.now), **how) for _ in range(count)]


def stale(simulation, count=1):
    """Parked letters, of the same incident as `throttled` gives."""
    return throttled(simulation, count, exhausted="MaximumEventAgeInSeconds")


def last_text(simulation):
    return " ".join(simulation.alerts[-1].text.split())


def test_an_outage_is_told_though_its_incident_has_old_parked_letters_and_again_when_it_returns():
    simulation = Simulation(alerts=True)
    assert after(simulation, 3 * HOUR, stale(simulation, 99)) == ["open warning"]
    for _ in range(2):
        simulation.targets[QUEUE].failing = "InternalError"
        assert after(simulation, 10 * MINUTE - 1, throttled(simulation, 15)) == []
        simulation.run(MINUTE + 2)
        assert "15 letters waiting for sqs:fulfilment. Redrive keeps trying" in last_text(simulation)
        assert "retry" not in last_text(simulation)
        assert after(simulation, HOUR) == ["escalating warning"]
        simulation.targets[QUEUE].failing = ""
        assert after(simulation, HOUR) == []
        assert simulation.totals().keys() == {"parked", "delivered"}


def test_a_partial_retry_is_no_regression():
    simulation = Simulation(alerts=True)
    assert after(simulation, 10, denied()) == ["open critical"]
    assert after(simulation, 10, denied(5)) == []
    simulation.order(Verb.RETRY, Selectors(limit=1))
    assert after(simulation, HOUR) == ["escalating critical"]
    assert simulation.totals() == {"held": 5, "delivered": 1}


def test_letters_that_come_after_an_alert_are_told_within_the_hour_and_ever_less_often():
    simulation = Simulation(alerts=True)
    assert after(simulation, MINUTE, denied(1000)) == ["open critical"]
    hours = [n / 2 for n in range(1, 33) if after(simulation, 30 * MINUTE + 4, denied())]
    assert [int(each) for each in hours] == [1, 3, 7, 15]


def test_letters_that_flow_through_an_incident_do_not_put_off_the_reminder_of_its_parked_ones():
    simulation = Simulation(alerts=True)
    assert after(simulation, MINUTE, stale(simulation)) == ["open warning"]
    news = [each for _ in range(3) for each in after(simulation, 8 * HOUR + 1, throttled(simulation))]
    assert news == ["reminder warning"]


def test_an_alert_counts_the_letters_behind_a_hold_and_those_that_come_later_get_their_own():
    simulation = Simulation(alerts=True)
    simulation.targets[QUEUE].failing = "InternalError"
    assert after(simulation, MINUTE, throttled(simulation, 7)) == []
    simulation.dead_letter(denied(2))
    simulation.run(2)
    assert "Stuck behind them, and not being sent: 7 waiting letters." in last_text(simulation)
    holder = simulation.alerts[-1].attributes["incident"]
    simulation.targets[QUEUE].failing = ""
    assert after(simulation, 9 * MINUTE, throttled(simulation, 3)) == ["open critical"]

    simulation.run(2 * MINUTE)
    assert f"Redrive is not sending 10 of them until {holder} is retried." in last_text(simulation)
    assert f"redrive retry --incident {holder}" in last_text(simulation)
    assert "keeps trying" not in last_text(simulation)
    assert told(simulation) == ["open warning"]
    simulation.order(Verb.RETRY, Selectors(states=(State.HELD,)))
    assert after(simulation, HOUR) == ["resolved info"] * 2


def test_letters_behind_two_holds_are_counted_by_both_and_name_both():
    simulation = Simulation(alerts=True)
    simulation.targets[QUEUE].failing = "InternalError"
    after(simulation, MINUTE, throttled(simulation, 7))
    simulation.dead_letter([*denied(), dead_letter("NO_RESOURCE", body=event(at=START))])
    simulation.run(15 * MINUTE)
    *holders, waiting = simulation.alerts
    assert ["7 waiting letters" in " ".join(each.text.split()) for each in holders] == [True, True]
    assert all(f"retry --incident {each.attributes['incident']}" in waiting.text for each in holders)


def pause(simulation):
    simulation.ask(lambda: controls.pause(simulation.services, [QUEUE], "me", ""))


def test_a_paused_lanes_letters_are_told_as_they_near_max_age_and_no_retry_is_advised():
    simulation = Simulation(toml='[[target]]\nmatch = "*"\nmax_age = "10h"', alerts=True)
    pause(simulation)
    too_old = dead_letter(body=event(at=START - DAY))
    assert after(simulation, 8 * HOUR - 2, [too_old, *throttled(simulation, 3)]) == ["open warning"]
    simulation.run(MINUTE + 2)
    assert "near their max_age" in last_text(simulation)
    assert after(simulation, HOUR) == ["escalating critical"]
    simulation.run(2 * HOUR)
    assert "4 letters parked" in last_text(simulation)
    assert "Delivery to this target is paused" in last_text(simulation)
    assert "redrive retry" not in last_text(simulation)


def test_the_time_behind_a_pause_is_no_outage():
    simulation = Simulation(alerts=True)
    pause(simulation)
    simulation.targets[QUEUE].failing = "InternalError"
    assert after(simulation, HOUR, throttled(simulation)) == []
    simulation.ask(lambda: controls.resume(simulation.services, simulation.ledger.read(Pause), "me", ""))
    assert after(simulation, 10 * MINUTE - 1) == []
    assert after(simulation, 3 * MINUTE) == ["open warning"]


def test_no_retry_is_advised_of_letters_that_redrive_cannot_send():
    assert set(Origin) - set(ROUTES) == NEVER_SENT
    simulation = Simulation(alerts=True)
    simulation.dead_letter(denied(target=arn("redshift", "cluster:sales")))
    simulation.run(2)
    assert "redrive list --incident" in last_text(simulation)
    assert "redrive retry" not in last_text(simulation)


def test_a_mute_keeps_back_all_but_a_resolution_and_the_timeline_has_only_what_was_sent():
    simulation = Simulation(alerts=True)
    assert after(simulation, 2, denied(3)) == ["open critical"]
    (incident,) = simulation.ledger.books.values()
    simulation.ask(lambda: controls.mute(simulation.services, incident, 10 * MINUTE, "me", ""))
    simulation.order(Verb.DISCARD)
    assert after(simulation, 9 * MINUTE, denied()) == ["resolved info"]  # It may have a page to close.
    assert after(simulation, 2 * MINUTE) == ["regressed critical"]
    (state,) = simulation.ledger.stored(AlertState)
    assert [each.type for each in state.timeline] == ["open", "resolved", "regressed"]


@pytest.mark.parametrize("letters", [stale, throttled, lambda simulation, count: denied(count)])
def test_the_first_releases_records_cause_no_alert_after_an_upgrade(letters):
    simulation = Simulation(alerts=True)
    simulation.targets[QUEUE].failing = "InternalError"
    assert len(after(simulation, 20 * MINUTE, letters(simulation, 5))) == 1
    later_fields = {"told", "waiting_since", "was_stopped", "oldest_since"}
    for key, (text, revision) in simulation.ledger.records.items():
        if key[0] in (AlertState, IncidentActivity):
            kept = {name: value for name, value in json.loads(text).items() if name not in later_fields}
            simulation.ledger.records[key] = json.dumps(kept), revision
    assert after(simulation, 30 * MINUTE, letters(simulation, 1)) == []
    assert after(simulation, 30 * MINUTE) != []  # For the letter that came since.


def test_a_mute_holds_alerts_back_until_it_ends():
    simulation = Simulation(alerts=True)
    after(simulation, 2, denied())
    (incident,) = simulation.ledger.books.values()
    simulation.ask(lambda: controls.mute(simulation.services, incident, 2 * HOUR, "me", ""))
    assert after(simulation, 2 * HOUR - 1, denied(50)) == []
    assert after(simulation, MINUTE + 1) == ["escalating critical"]


@pytest.mark.parametrize("seed", range(40))
def test_an_alert_survives_crashes_and_failures_of_sns(seed):
    simulation = Simulation(seed, faults=Faults(crash=0.03, error=0.05, lost_nudge=0.3), alerts=True)
    simulation.dead_letter(denied() + denied(target=SIBLING))
    simulation.run(15 * MINUTE)
    simulation.scheduler.faults = Faults()
    simulation.run(5 * MINUTE)
    assert {alert.attributes["target"] for alert in simulation.alerts} == {QUEUE, SIBLING}
    told(simulation)
    assert after(simulation, HOUR) == []


def test_an_alert_that_was_sent_and_never_recorded_still_gets_its_resolution():
    simulation = Simulation(alerts=True)

    def send_and_hang(dues, alert):
        simulation.alerts.append(alert)
        getcurrent().parent.switch()

    simulation.on_alert = send_and_hang
    simulation.dead_letter(denied())
    simulation.run(2)
    simulation.on_alert = lambda dues, alert: None
    assert told(simulation) == ["open critical"]
    simulation.order(Verb.RETRY)
    assert [each.split()[0] for each in after(simulation, HOUR)] == ["resolved"]


def test_a_storm_across_many_lanes_is_folded_into_a_digest():
    simulation, targets = Simulation(alerts=True), [arn("sqs", f"queue-{n}") for n in range(60)]
    for target in targets:
        simulation.dead_letter(denied(target=target))
        simulation.run(0.5)
    simulation.run(2 * MINUTE)
    named = [alert.attributes["target"] for alert in simulation.alerts]
    assert sorted(
        each for value in named for each in ([value] if isinstance(value, str) else value)
    ) == sorted(targets)
    assert len(named) <= 10


def healthy(targets=(QUEUE, SIBLING), **changes):
    def metrics(rule, minutes):
        sums = {"triggered": 4, "attempts": 4 * len(targets), "successes": 4 * len(targets)}
        series = {name: dict.fromkeys(minutes, value) for name, value in sums.items()}
        for name, value in changes.items():
            series[name][minutes[2]] = value
        return RuleMetrics(
            list(targets), *({at: n for at, n in each.items() if n is not None} for each in series.values())
        )

    return metrics


def test_it_says_once_that_it_looks_mended_and_sends_nothing():
    simulation = Simulation(alerts=True)
    simulation.metrics = healthy()
    assert after(simulation, 8 * MINUTE, denied(3)) == ["open critical"]
    simulation.run(HOUR)
    (alert,) = simulation.alerts
    assert alert.attributes["news"] == "looks mended"
    assert f"redrive retry --incident {alert.attributes['incident']} --region us-east-1" in alert.text
    assert simulation.totals() == {"held": 3}


@pytest.mark.parametrize(
    "metrics",
    [
        healthy(successes=7),
        healthy(attempts=4, successes=4),
        healthy(triggered=None, attempts=None, successes=None),
        healthy(triggered=0, attempts=0, successes=0),
        healthy(successes=None),
        healthy(targets=[SIBLING]),
    ],
    ids=["one failed", "a target not tried", "a minute missing", "idle", "a point missing", "target removed"],
)
def test_less_is_not_evidence(metrics):
    simulation = Simulation(alerts=True)
    simulation.metrics = metrics
    assert after(simulation, HOUR, denied()) == ["open critical"]


def test_it_does_not_look_mended_while_letters_keep_coming():
    simulation = Simulation(alerts=True)
    simulation.metrics = healthy()
    assert [news for _ in range(8) for news in after(simulation, 5 * MINUTE, denied())] == ["open critical"]


def test_auto_release_sends_only_that_rules_letters_within_max_age():
    simulation = Simulation(toml='[[target]]\nmatch = "*"\nauto_release = true\nmax_age = "2h"', alerts=True)
    simulation.metrics = healthy()
    simulation.dead_letter(denied(body=event(at=START - 3 * HOUR)) + denied(rule=arn("events", "rule/other")))
    simulation.run(1)
    after(simulation, 20 * MINUTE, fresh := denied(5))
    assert sorted(simulation.targets[QUEUE].accepted) == sorted(each.body for each in fresh)
    assert simulation.totals() == {"delivered": 5, "held": 2}


def test_auto_release_tries_one_canary_and_no_more_if_it_is_refused():
    simulation = Simulation(toml='[[target]]\nmatch = "*"\nauto_release = true', alerts=True)
    simulation.metrics, simulation.targets[QUEUE].failing = healthy(), "AccessDenied"
    after(simulation, 3 * HOUR, denied(50))
    assert simulation.totals() == {"held": 50}
    assert len(simulation.targets[QUEUE].calls) == 1


@pytest.mark.parametrize("joins", [True, False], ids=["a new letter", "one that was waiting"])
def test_a_letter_that_is_recorded_after_an_alert_with_an_earlier_time_is_still_told(joins):
    simulation = Simulation(alerts=True)
    assert after(simulation, 2, stale(simulation, 3)) == ["open warning"]
    (incident,) = simulation.ledger.books.values()
    (state,) = simulation.ledger.stored(AlertState)
    incident.counts[State.PARKED] += 1
    incident.received += joins
    if not joins:
        assert state.forget_ended(incident, [AlertCondition.PARKED])
    incident.counts[State.PARKED] -= 2
    news = state.next_alert(
        incident, IncidentActivity(incident.id), [AlertCondition.PARKED], START + 2 * HOUR
    )
    assert news.conditions == [AlertCondition.PARKED]
