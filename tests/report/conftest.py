"""A shared analysis and report whose names contain HTML and non-ASCII characters."""

import numpy as np
import pandas as pd
import pytest

import bayescount as bc


@pytest.fixture(scope="session")
def analysis():
    rng = np.random.default_rng(1)
    levels = ["<script>", "<script>document.title = 'run'</script>", '"><b>$1 & $2', "北京"]
    data = pd.DataFrame({"arm": levels * 50, "<i>income": rng.choice([2e4, 5e4, 7e4, 9e4], 200)})
    mean = np.exp(1 + 0.5 * (data["arm"] == "北京") + 5e-6 * data["<i>income"])
    data["</title>y"] = rng.poisson(rng.gamma(3, mean / 3))
    data.loc[:1, "<i>income"] = np.nan
    with pytest.warns(bc.DataWarning):
        return bc.analyze(
            "`</title>y` ~ arm + `<i>income`",
            data,
            families=["poisson", "negbinomial"],
            random_seed=1,
        )


@pytest.fixture(scope="session")
def report_path(analysis, tmp_path_factory):
    return analysis.to_html(tmp_path_factory.mktemp("report") / "report.html")
