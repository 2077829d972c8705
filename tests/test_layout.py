import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_causal._layout import (
    column_name,
    find_treatment,
    outcome_cells,
    parse_layout,
    split_name,
)

variables = st.text("abc_ 1é", min_size=1).map(str.strip).filter(bool)
past = st.floats(-1e9, 0)


@given(variables, st.floats(allow_nan=False, allow_infinity=False))
def test_a_name_reads_back_exactly(variable, visit):
    assert split_name(column_name(variable, visit)) == (variable, visit)


@given(st.lists(st.tuples(variables, past), unique=True, max_size=12), st.data())
def test_every_column_lands_in_its_own_cell_in_any_order(cells, data):
    names = data.draw(st.permutations(["treatment", "age", *(column_name(*c) for c in cells)]))
    layout = parse_layout(names, outcome_cells(None, 2), "treatment")
    assert [names[layout.treatment], *(names[j] for j in layout.static)] == ["treatment", "age"]
    found = {
        (layout.variables[k], layout.visits[v]): names[layout.history[v, k]]
        for v, k in np.argwhere(layout.history >= 0)
    }
    assert found == {cell: column_name(*cell) for cell in cells}
    assert np.all(np.diff(layout.visits) > 0)


@pytest.mark.parametrize("name", ["bp@", "@1", "bp@one", "bp@1@2", "bp@nan", "bp@inf", "bp@1,5"])
def test_malformed_names_are_refused(name):
    with pytest.raises(ValueError, match="malformed"):
        split_name(name)


@pytest.mark.parametrize("name", ["Treatment", " treatment", "remainder__treatment"])
def test_a_respelled_treatment_is_not_taken_for_a_covariate(name):
    assert find_treatment(["age", name], "treatment") == 1
