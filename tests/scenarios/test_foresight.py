import pytest

from tests.support.foresight import SCENES, without_forecast


@pytest.mark.parametrize("scene", SCENES)
def test_the_forecast_earns_something(tmp_path_factory, scene):
    with without_forecast():
        blind = scene(tmp_path_factory.mktemp("without"))
    assert scene(tmp_path_factory.mktemp("with")) < blind
