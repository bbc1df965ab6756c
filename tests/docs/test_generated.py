import pytest

from tests.docs.generate import GENERATED, commands, current


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.stem)
def test_a_generated_page_is_current(page):
    assert page.read_text(encoding="utf-8") == current(page), "Run `make docs`."


@pytest.mark.parametrize(("path", "command"), commands().items(), ids=commands())
def test_help_explains_every_option_and_ends_with_an_example(path, command):
    options = [each for each in command.params if each.param_type_name == "option"]

    assert [each.name for each in options if not each.help and not each.hidden] == []
    assert f"Example:\n  redrive {path} " in command.epilog
