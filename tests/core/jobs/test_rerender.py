import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from redrive.core.files.templates import templates_in
from redrive.core.jobs.rerender import Declined, Problem, rerender

TEMPLATE = '{"id": <id>, "note": "<note>", "by": "<first> <last>"}'


@pytest.mark.parametrize(
    "note",
    ['a 5" nail', "C:\\new\\table", "two\nlines\r\n\tand a tab", '{"a": "b", "c": [1]}', 'Zoë "😀"', '"'],
)
def test_a_value_comes_back_as_it_was(note):
    broken = f'{{"id": 7, "note": "{note}", "by": "Mary "Jo" van Dam"}}'
    assert json.loads(rerender(broken, [TEMPLATE])) == {"id": 7, "note": note, "by": 'Mary "Jo" van Dam'}


@pytest.mark.parametrize(
    ("template", "broken", "mended"),
    [
        ('{"a":<a>}', '{"a":"say "hi""}', r'{"a":"say \"hi\""}'),
        ('"before <a> after"', '"before "x" after"', r'"before \"x\" after"'),
        ('"<a>"\n"and <b>"', '"x"y"\n"and z"', '"x\\"y"\n"and z"'),
        (r'{"a":"<b>\"<a>\"</b>"}', r'{"a":"<b>\"x"y\"</b>"}', r'{"a":"<b>\"x\"y\"</b>"}'),
        (
            '{"all":<d>,"m":"<m>"}',
            '{"all":{"n":1.50,"m":"x"},"m":"x"y"}',
            r'{"all":{"n":1.50,"m":"x"},"m":"x\"y"}',
        ),
    ],
)
def test_all_but_the_escaping_keeps_its_text(template, broken, mended):
    assert rerender(broken, [template]) == mended


@pytest.mark.parametrize(
    ("templates", "broken", "problem"),
    [
        ([], '{"a":"x"y"}', Problem.NO_TEMPLATE),
        (['{"b":"<b>"}'], '{"a":"x"y"}', Problem.NO_FIT),
        (['{"a":"<a>","b":"<b>"}'], '{"a":"x","b":"y","b":"z"z"}', Problem.AMBIGUOUS),
        (['{"a":<a>,"b":"<b>"}'], r'{"a":"C:\new","b":"x"y"}', Problem.AMBIGUOUS),
        (['["<a>"]', '["<a>","<b>"]'], '["x","y"z"]', Problem.AMBIGUOUS),
        (["[1,<a>,2]"], "[1,,2]", Problem.LOST_VALUE),
        (['{"a":<a>}'], '{"a":<a>}', Problem.LOST_VALUE),
        (['{"a":"<a>"}'], '{"a":"x"y","removed":"z"}', Problem.MAY_BE_ANOTHER_TEMPLATE),
        (['{"a":"<a>",}'], '{"a":"x",}', Problem.STILL_BROKEN),
        (['["<a>","<b>","<c>"]'], '["' + '","' * 100_000 + '"x"]', Problem.AMBIGUOUS),
    ],
    ids=lambda value: str(value)[:30],
)
def test_it_never_guesses(templates, broken, problem):
    with pytest.raises(Declined) as declined:
        rerender(broken, templates)
    assert declined.value.problem is problem


PIECES = ['"', "\\", "\n", ",", ":", "{", "}", "[", "]", " ", "a", "n", "é", '","', '":"', "\\n", '\\"']
TEXT = st.lists(st.sampled_from(PIECES), max_size=5).map(lambda pieces: "".join(pieces))
FIXED = st.lists(st.sampled_from([" ", "a", "-", '"', "\n", ","]), max_size=2).map(
    lambda pieces: "".join(pieces)
)


def string_of(parts):
    """These make a part of a template, what EventBridge renders there, and the value that was meant."""
    template = "".join(f"<v>{json.dumps(fixed)[1:-1]}" for _, fixed in parts)
    rendered = "".join(value + json.dumps(fixed)[1:-1] for value, fixed in parts)
    return f'"{template}"', f'"{rendered}"', "".join(value + fixed for value, fixed in parts)


def array_of(items):
    templates, rendered, meant = zip(*items, strict=True)
    return f"[{','.join(templates)}]", f"[{','.join(rendered)}]", list(meant)


def object_of(members):
    def written(position):
        return "{" + ",".join(f'"{key}":{each[position]}' for key, each in members.items()) + "}"

    return written(0), written(1), {key: each[2] for key, each in members.items()}


LEAF = (
    st.lists(st.tuples(TEXT, FIXED), min_size=1, max_size=3).map(string_of)
    | TEXT.map(lambda value: ("<v>", f'"{value}"', value))
    | (st.integers() | st.dictionaries(st.sampled_from("ab"), TEXT)).map(
        lambda value: ("<v>", json.dumps(value, separators=(",", ":")), value)
    )
)
RENDERING = st.recursive(
    LEAF,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(array_of)
        | st.dictionaries(st.sampled_from("abn"), inner, min_size=1).map(object_of)
    ),
    max_leaves=4,
)


def test_over_random_templates_and_values_it_gives_the_true_values_or_declines():
    recovered, problems = [], set()

    @settings(max_examples=1500, deadline=None)
    @given(RENDERING)
    def check(rendering):
        template, rendered, meant = rendering
        try:
            mended = rerender(rendered, [template])
        except Declined as declined:
            problems.add(declined.problem)
        else:
            assert json.loads(mended) == meant
            recovered.append(mended != rendered)

    check()
    assert sum(recovered) > 300
    assert problems <= {Problem.AMBIGUOUS, Problem.MAY_BE_ANOTHER_TEMPLATE}


@pytest.mark.parametrize(
    "saved",
    [
        lambda template: template + "\n",
        lambda template: template.replace("\n", "\r\n"),
        json.dumps,
        lambda template: json.dumps({"Targets": [{"InputTransformer": {"InputTemplate": template}}]}),
    ],
)
def test_a_template_works_as_it_is_saved(saved):
    assert rerender('{\n"a": "x"y"\n}', templates_in(saved('{\n"a": "<a>"\n}'))) == '{\n"a": "x\\"y"\n}'
