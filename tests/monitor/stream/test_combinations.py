import pytest

from harness import combinations

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return combinations.make_models(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize(
    "seed", [x if x in (1, 2) else pytest.param(x, marks=pytest.mark.long) for x in range(10)]
)
def test_any_mix_of_features_agrees_with_keeping_every_record(tmp_path, models, seed):
    combinations.run(seed, models, tmp_path)
