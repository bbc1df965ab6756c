import re

import pytest

from redrive.core.jobs.controls import Mute
from redrive.core.jobs.records import Job
from redrive.flows.queries.overview import Overview
from tests.console.visitor import ORIGIN, Visitor, denied, words


def urls(visitor, method):
    """One for each route, so that a new route is covered without being listed."""
    rules = [rule for rule in visitor.app.url_map.iter_rules() if rule.endpoint != "static"]
    paths = [re.sub(r"<any\((\w+).*>", r"\1", rule.rule) for rule in rules if method in rule.methods]
    assert len(paths) >= 4
    return [re.sub("<.*>", "abcd", path) for path in paths]


def test_without_the_token_every_route_is_refused_before_aws_is_asked(account):
    stranger, before = Visitor(), len(account.calls)
    for url in urls(stranger, "GET"):
        for query in ("", "?token=", "?token=wrong", "?token=é", f"?token={stranger.guard.form_token}"):
            assert "us-east-1" not in stranger.read(url + query, 403)
    assert stranger.guard.root not in stranger.client.get("/", base_url=ORIGIN).text
    for url in urls(stranger, "POST"):
        stranger.post(url, 403)
    assert account.calls[before:] == []


def test_the_token_buys_a_cookie_that_scripts_and_other_sites_cannot_use(account):
    visitor = Visitor()
    cookie = visitor.get(f"/?token={visitor.guard.token}").headers["Set-Cookie"]
    assert cookie.startswith("redrive-8123=")
    assert {"HttpOnly", "SameSite=Strict", f"Path={visitor.guard.root}"} <= set(cookie.split("; "))
    assert visitor.guard.token not in cookie + visitor.get("/").text + repr(visitor.guard)


def test_the_cookie_of_an_earlier_launch_is_refused(me):
    later = Visitor()
    later.client.set_cookie(me.guard.cookie, me.guard.session, domain="127.0.0.1")
    later.get("/", 403)
    later.client.set_cookie(me.guard.cookie, later.guard.session, domain="127.0.0.1")
    later.get("/")


@pytest.mark.parametrize("host", ["example.test:8123", "127.0.0.1:8124", "127.0.0.1", "localhost.test:8123"])
def test_another_host_name_is_refused_even_with_the_token(me, host):
    assert "Set-Cookie" not in me.get(f"/?token={me.guard.token}", 403, Host=host).headers


def test_a_change_needs_our_origin_and_our_form(account, me):
    account.triage(denied())
    preview = me.post("/retry").location
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:8124"}, {"Origin": f"{ORIGIN}0"}):
        me.post(preview, 403, headers)
    for token in ("", me.guard.session):
        me.post(preview, 403, form_token=token)
    me.get(preview, 403, Origin="http://127.0.0.1:8124")
    me.get(preview)
    assert account.ledger.read(Job) == []


def test_read_only_offers_nothing_and_refuses_everything(account, me):
    account.triage(denied())
    (letter,), job = account.letters(), me.order("/retry").removeprefix(me.guard.root)
    reader, acting_form = Visitor(read_only=True).signed_in(), '<form method="post"(?![^>]*role="search")'
    for url in (f"/incidents/{letter.incident}", f"/letters/{letter.id}", "/letters?state=held", job):
        assert re.search(acting_form, me.get(url).text)
        assert not re.search(f"{acting_form}|/retry|/mute|/pause|/limit", reader.get(url).text)
    searches = {"/find", "/letters"}
    for url in searches:
        reader.post(url, 403, form_token="")
        reader.get(reader.post(url, q="ada", text="ada").location)
    for url in {*urls(reader, "POST"), f"/mute?subject={letter.incident}", f"{job}/cancel"} - searches:
        assert "read-only" in words(reader.post(url, 403, **{"for": "2h"}))
    reader.get(f"/retry?letter={letter.id}&edit=yes", 403)
    assert account.ledger.read(Mute) == []
    assert [each.cancelled_by for each in account.ledger.read(Job)] == [""]


@pytest.mark.parametrize(("url", "status"), [("/", 200), ("/nowhere", 404), ("/static/console.js", 200)])
def test_every_answer_is_uncached_and_under_a_strict_policy(me, url, status):
    headers = me.get(url, status).headers
    assert headers["Cache-Control"] == "no-store"
    assert headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert not re.search(r"unsafe|\*|http", headers["Content-Security-Policy"])


def test_a_bug_is_logged_without_the_url(me, monkeypatch, caplog):
    monkeypatch.setattr(Overview, "read", lambda ledger: 1 / 0)
    search = "ada@example.com"
    assert "a bug in Redrive" in me.read(f"/?text={search}", 500)
    assert "ZeroDivisionError" in caplog.text
    assert search not in caplog.text
