import io
import logging
import sys

import pytest

from ntkvar import progress
from ntkvar.progress import Progress, track


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "level", "delay", "has_bar", "has_lines"),
    [
        (Terminal, logging.WARNING, 0, True, False),
        (Terminal, logging.WARNING, 60, False, False),
        (Terminal, logging.INFO, 0, False, True),
        (io.StringIO, logging.WARNING, 0, False, False),
    ],
    ids=["terminal", "quick work", "logged", "pipe"],
)
def test_a_bar_or_lines_or_nothing(stream, level, delay, has_bar, has_lines, monkeypatch, caplog):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", delay)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", delay)
    caplog.set_level(level, "ntkvar")
    assert list(track("abc", "letters")) == list("abc")
    assert ("letters:  33%" in sys.stderr.getvalue()) == has_bar
    assert ("letters: 1/3" in caplog.text) == has_lines


def test_work_that_ends_early_clears_its_bar(monkeypatch, caplog):
    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", 0)
    caplog.set_level(logging.WARNING, "ntkvar")
    Progress("epochs", 100).report(1)
    *_, shown, cleared, rest = sys.stderr.getvalue().split("\r")
    assert "1/100" in shown
    assert not (cleared + rest).strip()
