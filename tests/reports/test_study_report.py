"""The HTML report of a study."""

import html

import pytest
from helpers import CUPED

from dgp_pipeline import reference_estimators, study

# This name is also invalid mathtext, which Matplotlib must not parse.
MARKUP_NAME = "<script>alert(1)</script> $\\oops{$"


def raise_markup_error(frame):
    raise ValueError("<img src=x onerror=alert(2)>")


@pytest.fixture(scope="module")
def report_html(tmp_path_factory):
    estimators = {MARKUP_NAME: reference_estimators(CUPED)["cuped"], "failing": raise_markup_error}
    with pytest.warns(UserWarning, match="failed"):
        result = study(estimators, {"<b>data": "cuped_weak_pre"}, {"n": [50, 99]}, range(12))
    return result.report(tmp_path_factory.mktemp("report") / "new_directory" / "report.html").read_text()


def test_report_escapes_names_and_error_messages(report_html):
    assert html.escape(MARKUP_NAME) in report_html
    for markup in ("<script", "<img src=x", "<b>"):
        assert markup not in report_html


def test_report_loads_no_external_resource(report_html):
    assert "://" not in report_html
    assert "default-src 'none'; img-src data:; style-src 'unsafe-inline'" in report_html


def test_report_describes_the_scenario(report_html):
    assert "CUPED reduces the variance little" in report_html
