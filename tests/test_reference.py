"""Maximum likelihood reproduces R."""

import pytest

from tests import reference


@pytest.mark.parametrize(
    "name", reference.get_case_names("core") + reference.get_case_names("classical")
)
def test_mle_matches_r(name):
    reference.assert_matches_r(reference.build_model(name).fit("mle"), name)
