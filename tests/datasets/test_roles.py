import pandas as pd
import pytest

import xiphias as xi
from xiphias.datasets.columns import ColumnReader
from xiphias.datasets.roles import resolve_roles

TABLE = pd.DataFrame({"sst": [18.5], "Cod": [3], "hooks": [900], "day": pd.to_datetime(["2020-01-15"]), "depth": [40]})


def test_resolve_roles_infers_time_and_automatic_inputs():
    roles = resolve_roles(ColumnReader(TABLE), "cod", effort="hooks")
    assert (roles.target, roles.time) == ("Cod", ("day",))
    assert (roles.explicit_inputs, roles.automatic_inputs) == ((), ("depth", "sst"))


def test_resolve_roles_treats_base_as_explicit_input():
    roles = resolve_roles(ColumnReader(TABLE), "cod", inputs="sst,depth", base=["hooks", "sst"])
    assert (roles.explicit_inputs, roles.automatic_inputs) == (("sst", "depth", "hooks"), ())


@pytest.mark.parametrize("parameter", ["effort", "group", "time", "base", "inputs"])
def test_resolve_roles_rejects_target_in_another_role(parameter):
    with pytest.raises(xi.InputError, match=f"'Cod' is the target, so it cannot also be in {parameter}"):
        resolve_roles(ColumnReader(TABLE), "cod", **{parameter: "cod"})
