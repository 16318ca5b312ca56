"""Features that come from the target are used only if a trial has shown that they help."""

import pytest
from tables import QUICK, products

from deltaprop import TabularRegressor
from deltaprop.tabular.members import feature_trial


@pytest.mark.parametrize("has_time", [True, False])
def test_features_that_there_was_no_time_to_try_are_not_used(has_time, monkeypatch):
    if not has_time:
        monkeypatch.setattr(feature_trial, "TRIAL_TIME_SHARE", -1)
    X, y = products(1500)
    model = TabularRegressor(**QUICK, time_limit=600).fit(X[["shop", "maker", "code"]], y)
    encoder = model._model.encoder
    assert bool(encoder.target_encodings) == has_time
    assert encoder["code"].kind == ("identifier" if has_time else "number")
