"""Someone at the console, who sends what a browser would."""

import html
import re

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.console.app import create
from redrive.console.guard import Guard
from redrive.core.config.schema import Config
from tests.support.account import NAMES
from tests.support.messages import dead_letter, denial, event

ORIGIN = "http://127.0.0.1:8123"


def denied(detail="{}", **how):
    return dead_letter("NO_PERMISSIONS", denial(), **{"body": event(detail), **how})


def words(response):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def links(response, pattern):
    """The URL in each attribute that matches."""
    return [html.unescape(url) for url in re.findall(pattern, response.text)]


class Visitor:
    def __init__(self, read_only=False):
        self.guard = Guard(8123, read_only)
        self.app = create([Deployment(Clients(attempts=1), NAMES, Config())], {}, self.guard)
        self.client = self.app.test_client()

    def rooted(self, url):
        return url if url.startswith(self.guard.root) else self.guard.root + url

    def signed_in(self):
        self.get(f"/?token={self.guard.token}")
        return self

    def get(self, url, status=200, **headers):
        response = self.client.get(self.rooted(url), base_url=ORIGIN, headers=headers, buffered=True)
        assert response.status_code == status, words(response)
        return response

    def post(self, url, status=303, headers=None, **fields):
        response = self.client.post(
            self.rooted(url),
            base_url=ORIGIN,
            headers={"Origin": ORIGIN} if headers is None else headers,
            data={"form_token": self.guard.form_token, **fields},
        )
        assert response.status_code == status, words(response)
        return response

    def refusal(self, url, **fields):
        """The form that a mistake leads back to."""
        return self.get(self.post(url, **fields).location, 400)

    def read(self, url, status=200):
        return words(self.get(url, status))

    def order(self, url, **fields):
        """Preview and confirm a job. Returns its URL."""
        return self.post(self.post(url, **fields).location).location
