import base64
import json
from dataclasses import replace

import pytest

from redrive.core.letters.message import Attribute
from redrive.core.letters.selectors import Selectors
from redrive.core.util import spellings
from tests.support.messages import dead_letter, event, letter_of


@pytest.mark.parametrize(
    ("wanted", "written"),
    [
        ("ada+shop@example.com", r'{"email":"ada\u002Bshop@example.com"}'),
        ("Jürgen Müller", r'{"name":"J\u00FCrgen M\u00fcller"}'),
        ("users/4711", r'{"ref":"users\/4711"}'),
        ("Smith & Sons", r'{"Smith \u0026 Sons":1}'),
        ("Zoë Ng", json.dumps({"body": json.dumps({"more": json.dumps({"name": "Zoë Ng"})})})),
        ("Zoë Ng", r'{"name":"Zoe\u0308 Ng"}'),
        ("\U00020bb7田", r'{"name":"\uD842\uDFB7\u7530"}'),
        ("CORP\\nadia", r'{"user":"CORP\\nadia"}'),
        ("Renée", r'{"name":"Ren\u00e9e","name":"cut off'),
        ("Renée", json.dumps({"data": base64.b64encode(rb'{"name":"Ren\u00e9e"}').decode()})),
        ("Ada??? Ng", json.dumps({"body": r'{"data":"QWRhPz8\/IE5n"}'})),
        ('"order": 77,', '{"order": 77, "total": 1}'),
    ],
)
def test_text_is_found_however_it_is_spelt(wanted, written):
    letter = letter_of(dead_letter(body=event(written)))
    assert Selectors(contains=wanted).admits(letter)
    assert not Selectors(contains=wanted + "x").admits(letter)
    for text in (wanted, wanted.swapcase()):
        assert Selectors(contains=text, ignore_case=True).admits(letter)


@pytest.mark.parametrize(
    ("text", "wanted", "match"),
    [
        ("To Ada@Example.com.", "ada@example.com", "Ada@Example.com"),
        ("İLKER YILMAZ", "ilker y\u0131lmaz", "İLKER YILMAZ"),
        ("HAUPTSTRASSE 1", "Hauptstraße", "HAUPTSTRASSE"),
        ("Große Straße 1", "STRASSE", "strasse"),
    ],
)
def test_text_in_other_capitals_is_shown_where_it_matched(text, wanted, match):
    assert spellings.excerpt(text, wanted, ignore_case=True).match == match


def with_attribute(content, attribute):
    return replace(content, message=replace(content.message, attributes={"who": attribute}))


@pytest.mark.parametrize(
    "put",
    [
        lambda content: replace(content, error="No such user: ada@example.com"),
        lambda content: with_attribute(content, Attribute("String", r'{"to":"ada\u0040example.com"}')),
        lambda content: with_attribute(
            content, Attribute("Binary", base64.b64encode(b"ada@example.com").decode())
        ),
        lambda content: replace(
            content, message=replace(content.message, system={"MessageGroupId": "ada@example.com"})
        ),
    ],
    ids=["error", "attribute", "binary attribute", "group"],
)
def test_an_erasure_also_looks_outside_the_payload(put):
    letter, selectors = letter_of(dead_letter()), Selectors(contains="ada@example.com")
    letter = letter._replace(content=put(letter.content))
    assert replace(selectors, searches_all_content=True).admits(letter)
    assert not selectors.admits(letter)


@pytest.mark.parametrize("text", ['{"order":77,"a":1}', '{ "order" :\n 77 ,\n "a": 1 }'])
def test_a_piece_of_json_is_found_however_either_is_laid_out(text):
    assert spellings.contains(text, '"order": 77,')
    assert not spellings.contains(text, '"order": 7,')
