import pytest
from numpy.testing import assert_allclose

import xiphias as xi
from xiphias.studies import garson, olden


def test_olden_and_garson_match_documented_example():
    net = xi.Network([3, 2, 1])
    net.weights[0][:] = [[1, -2, 5], [4, 3, -3]]
    net.weights[1][:] = [[3, -2]]
    assert_allclose(olden(net), [-5, -12, 21])
    assert_allclose(garson(net), [0.2625, 0.275, 0.4625])


@pytest.mark.parametrize(("sizes", "layers"), [([3, 2], "none"), ([3, 4, 5, 2], "2")])
def test_olden_equals_linear_jacobian_and_garson_requires_one_hidden_layer(sizes, layers):
    net = xi.Network(sizes, activation="linear", output="linear", normalize=False, seed=0)
    assert_allclose(olden(net).T, net.predict([[1, 0, 0], [0, 1, 0], [0, 0, 1]]))
    with pytest.raises(xi.InputError, match=f"one hidden layer, and this network has {layers}"):
        garson(net)
