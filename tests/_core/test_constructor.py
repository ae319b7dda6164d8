import pytest
from sklearn.base import clone

import fastnn
from tests.zoo import every_model


@every_model
def test_a_wrong_argument_is_refused_in_the_name_of_the_class(name):
    with pytest.raises(TypeError, match=rf"^{name}\.__init__.*'colour'"):
        getattr(fastnn, name)(colour="red")


@every_model
def test_a_subclass_may_write_its_own_constructor(name):
    class Coloured(getattr(fastnn, name)):
        def __init__(self, colour="red"):
            super().__init__()
            self.colour = colour

    assert vars(clone(Coloured("blue"))) == {
        **getattr(fastnn, name)().get_params(),
        "colour": "blue",
    }
