"""`with_draws` rejects draws of another model, even if the variable names match."""

import pandas as pd
import pytest

import bayescount as bc

SHIPS = bc.datasets.load("ships")


@pytest.mark.parametrize(
    "overrides",
    [
        {"family": "negbinomial1"},
        {"exposure": "service"},
        {"data": SHIPS.assign(year=SHIPS["year"] - 60)},
    ],
)
def test_draws_of_different_model_raise_argument_error(overrides):
    arguments = {"formula": "incidents ~ year", "data": SHIPS, "family": "negbinomial"}
    tree = bc.Model(**arguments).fit(random_seed=1).to_arviz()
    with pytest.raises(bc.ArgumentError, match="another family, predictors or exposure"):
        bc.Model(**arguments | overrides).with_draws(tree)


@pytest.mark.parametrize("column", ["trials", "dose", "treated"])
def test_changed_column_is_detected_despite_large_scale_predictor(column):
    data = pd.DataFrame(
        {
            "y": [1, 3, 2, 5, 4, 6],
            "trials": 10,
            "dose": [1, 2, 3, 4, 6, 5],
            "treated": [0, 1, 0, 1, 1, 0],
            "income": [3e9, 1e9, 4e9, 1e9, 5e9, 9e9],
        }
    )
    replacements = {"trials": 20, "dose": -data["dose"], "treated": 1 - data["treated"]}

    def build_model(data):
        return bc.Model("y ~ dose + treated + income", data, "binomial", trials="trials")

    tree = build_model(data).fit(random_seed=1).to_arviz()
    assert build_model(data).with_draws(tree).sampler == "pymc"
    with pytest.raises(bc.ArgumentError, match="with other trials"):
        build_model(data.assign(**{column: replacements[column]})).with_draws(tree)
