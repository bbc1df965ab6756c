import re

import pytest

from redrive.core.config import load
from tests.docs.pages import ROOT, examples


@pytest.mark.parametrize("code", examples("toml"))
def test_a_toml_example_is_valid(code):
    load.parse(code.encode())


def test_the_settings_file_is_valid_with_its_examples_switched_on():
    text = (ROOT / "redrive.toml").read_text(encoding="utf-8")
    uncommented = re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE)

    assert load.parse(uncommented.encode()) != load.parse(text.encode())
