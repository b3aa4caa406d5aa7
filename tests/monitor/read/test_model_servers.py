"""Real MLServer and MLflow servers, from the environment that MODEL_SERVERS names."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

import monitor
from harness.data import draw
from harness.processes import Daemon, Process, free_port, given, http, until

X = draw(3000, seed=1).features.round(3)
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "OTEL_SDK_DISABLED": "true"}
TRAIN = """
import joblib, mlflow.pyfunc, numpy as np, pandas as pd
from sklearn.ensemble import RandomForestClassifier

X, y, new = (np.load(f"{name}.npy") for name in ("X", "y", "new"))
forest = RandomForestClassifier(10, random_state=0).fit(X[:2000], y[:2000])
joblib.dump(forest, "model.joblib")
pd.DataFrame({"label": y[2000:], "score": forest.predict_proba(X[2000:])[:, 1]}).to_csv("r.csv")
np.save("expected.npy", forest.predict_proba(new)[:, 1])

class Served(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input):
        scores = forest.predict_proba(np.asarray(model_input))[:, 1]
        return scores if len(scores) % 2 else pd.Series((scores > 0.5).astype(int))

mlflow.pyfunc.save_model("mlflow", python_model=Served(), pip_requirements=[])
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Their programs, a folder with the classifier and our model, and the scores to expect."""
    home = given("MODEL_SERVERS")
    folder = tmp_path_factory.mktemp("servers")
    data = draw(5000)
    for name, values in {"X": data.features, "y": data.labels, "new": X}.items():
        np.save(folder / name, values)
    programs = home.absolute() / "bin"
    options = {
        "cwd": folder,
        "env": os.environ | QUIET | {"PATH": f"{programs}:{os.environ['PATH']}"},
    }
    subprocess.run([programs / "python", "-c", TRAIN], check=True, **options)
    monitor.fit(folder / "r.csv", folder / "m")
    return programs, options, folder, np.load(folder / "expected.npy")


@contextmanager
def serving(command, folder, options):
    """They start workers of their own, so their whole group is ended."""
    with Process(command, folder / "server.log", start_new_session=True, **options) as server:
        try:
            yield
        finally:
            os.killpg(server.process.pid, signal.SIGKILL)


def estimates(folder, name, body, n):
    with Daemon(folder, {"s": {"model": "m", "format": name, "window": {"size": n}}}) as daemon:
        assert daemon.post(body).json()["accepted"] == n
        return daemon.state()["windows"][0]["estimates"]


def test_mlserver(servers):
    programs, options, folder, expected = servers
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": free_port()}
    (folder / "settings.json").write_text(
        json.dumps(settings | {"parallel_workers": 0, "metrics_endpoint": None})
    )
    served = {"name": "mail", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "model-settings.json").write_text(
        json.dumps(served | {"parameters": {"uri": "model.joblib"}})
    )
    request = {
        "inputs": [{"name": "x", "datatype": "FP64", "shape": X.shape, "data": X.ravel().tolist()}]
    }
    url = f"http://127.0.0.1:{port}/v2/models/mail"
    with serving([programs / "mlserver", "start", folder], folder, options):
        until(lambda: http.get(f"{url}/ready").is_success, 90)
        hard = http.post(f"{url}/infer", json=request).content
        soft = http.post(
            f"{url}/infer", json=request | {"outputs": [{"name": "predict_proba"}]}
        ).content
    assert estimates(folder, "kserve", soft, len(X))["pcc"]["1"] == pytest.approx(expected.mean())
    assert estimates(folder, "kserve", hard, len(X))["cc"]["1"] == pytest.approx(
        (expected > 0.5).mean()
    )


def test_mlflow(servers):
    programs, options, folder, expected = servers
    port = free_port()
    command = [
        programs / "mlflow",
        "models",
        "serve",
        "-m",
        folder / "mlflow",
        "--env-manager",
        "local",
    ]
    with serving([*command, "--host", "127.0.0.1", "--port", port], folder, options):
        until(lambda: http.get(f"http://127.0.0.1:{port}/ping").is_success, 90)
        series, scores = (
            http.post(
                f"http://127.0.0.1:{port}/invocations", json={"inputs": rows.tolist()}
            ).content
            for rows in (X, X[1:])
        )
    assert series.startswith(b'{"predictions": [{"0": ')
    assert estimates(folder, "mlflow", series, len(X))["cc"]["1"] == pytest.approx(
        (expected > 0.5).mean()
    )
    assert np.isin(expected, (0, 1)).mean() > 0.5
    assert estimates(folder, "mlflow", scores, len(X) - 1)["pcc"]["1"] == pytest.approx(
        expected[1:].mean()
    )
