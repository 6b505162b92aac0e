import subprocess
import sys
import threading

from tools.discovery.ranking.embedder import Embedder
from tools.discovery.retrieval_model import EmbedderLoader


def test_nothing_waits_while_the_model_loads_and_it_loads_once(monkeypatch):
    monkeypatch.setattr("tools.discovery.retrieval_model.RETRY_AFTER_SECONDS", 0)
    downloaded, model, loads = threading.Event(), object(), []

    def load():
        loads.append(1)
        downloaded.wait(30)
        return model

    loader = EmbedderLoader(load)
    assert loader.current() is None
    assert loader.status().state == "loading"
    downloaded.set()
    assert loader.wait() is model
    assert loader.status().state == "ready"
    assert len(loads) == 1


def test_a_missing_model_leaves_discovery_lexical_and_logs_the_cause_once(tmp_path, caplog):
    loader = EmbedderLoader(lambda: Embedder(str(tmp_path / "absent")))
    assert loader.wait() is None
    assert loader.wait() is None
    assert loader.status().state == "failed"
    assert "lexical" in loader.status().message
    assert caplog.text.count("model_quantized.onnx") == 1


def test_a_failed_load_is_tried_again_later(monkeypatch):
    monkeypatch.setattr("tools.discovery.retrieval_model.RETRY_AFTER_SECONDS", 0)
    models = []
    loader = EmbedderLoader(models.pop)
    assert loader.wait() is None
    models.append("model")
    assert loader.wait() == "model"


def test_the_model_can_be_switched_off():
    loader = EmbedderLoader(None)
    assert loader.wait() is None
    assert loader.status().state == "off"


def test_importing_discovery_does_not_import_the_model_runtime(pytestconfig):
    modules = "tools.discovery.ranking.index, tools.discovery.retrieval_model"
    script = f"import sys, {modules}; print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=pytestconfig.rootpath)
    assert not {b"onnxruntime", b"tokenizers", b"huggingface_hub"} & set(output.split())
