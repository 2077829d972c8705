import pytest

from sklearn_causal import ScheduleRegressor
from sklearn_causal.datasets import make_anaemia, make_arthritis


@pytest.fixture(scope="session")
def anaemia():
    """A cohort, a model of it, and new patients."""
    data = make_anaemia(700, n_visits=4, random_state=0)
    model = ScheduleRegressor(n_estimators=4, max_iter=120, random_state=0).fit(data.X, data.y)
    return data, model, make_anaemia(300, n_visits=4, random_state=1)


@pytest.fixture(scope="session")
def arthritis():
    data = make_arthritis(400, n_visits=3, random_state=0)
    model = ScheduleRegressor(n_estimators=4, max_iter=80, random_state=0).fit(data.X, data.y)
    return data, model, make_arthritis(100, n_visits=3, random_state=1)


@pytest.fixture
def quick():
    return ScheduleRegressor(n_estimators=2, max_iter=10, n_paths=4, random_state=0)
