"""A file of format 2 keeps opening, so renaming a saved type or field fails here."""

import pandas as pd
import pytest

import bayescount as bc
from bayescount.export.records import decode_definition
from tests.export.test_migrations import SAVED_DIRECTORY


@pytest.mark.filterwarnings("ignore:Dropped the aliased")
def test_saved_mle_equals_a_new_fit():
    saved, data = bc.load(SAVED_DIRECTORY / "format_2_mode.nc"), bc.datasets.load("epil")
    data = data.assign(visit=data["period"].map("visit {}".format), is_late=data["period"] > 2)
    priors = {"theta": bc.Prior("HalfNormal", sigma=10)}
    expected = bc.Model(saved.formula, data, "negbinomial", priors=priors).fit("mle")
    assert saved.formula == "y ~ ns(age, 2) + visit + is_late + (1 | subject)"
    pd.testing.assert_frame_equal(saved.summary(), expected.summary(), rtol=1e-3, atol=1e-5)
    pd.testing.assert_frame_equal(saved.predict(data), expected.predict(), rtol=1e-3)


def test_decoding_builds_no_other_type():
    with pytest.raises(bc.FileError, match="'Path', which is not registered"):
        decode_definition({"Path": {}}, [])
