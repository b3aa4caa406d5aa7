import pytest
from hypothesis import HealthCheck, settings

from harness import topics
from harness.browser import chromium
from harness.commands import cli
from harness.data import draw, write_csv
from harness.databases import KINDS, Database, Postgres

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    return draw(4000)


@pytest.fixture(scope="session")
def model(tmp_path_factory, reference):
    """For ham and spam at 80 to 20, with posteriors and features."""
    folder = tmp_path_factory.mktemp("model")
    cli("fit", write_csv(folder / "r.csv", reference.table(features=True)), "-o", folder / "m")
    return folder / "m"


@pytest.fixture(scope="session")
def labels_model(tmp_path_factory):
    """A multi-label one, for hate, spam and threat."""
    folder = tmp_path_factory.mktemp("labels")
    topics.reference().to_csv(folder / "r.csv", index=False)
    cli("fit", folder / "r.csv", "--multi-label", "-o", folder / "m")
    return folder / "m"


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=KINDS)
def database(request, tmp_path):
    """An empty one of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    (tmp_path / "db").mkdir()
    return Database(f"{request.param}:///{tmp_path}/db/store.{request.param}")
