"""Text to vectors, with a sentence-embedding model run by ONNX Runtime."""

import hashlib
import json
import os
from pathlib import Path

import numpy as np

from tools.discovery.ranking.documents import MAX_TEXT_LENGTH, Document
from tools.discovery.ranking.lexical import split_identifier
from tools.discovery.ranking.vectors import Vector, normalize

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
WEIGHTS_FILE = "onnx/model_quantized.onnx"
TOKENIZER_FILE = "tokenizer.json"
MAX_TOKENS = 128
UNKNOWN_TOKENS = ("[UNK]", "<unk>")


class Embedder:
    """A loaded model, safe to share between threads.

    `source` is a folder or a name on the Hugging Face Hub. Loading may download, so code that
    serves requests gets its embedder from an `EmbedderLoader`.
    """

    def __init__(self, source: str = DEFAULT_MODEL, download_folder: Path | None = None) -> None:
        # Both libraries report usage unless told not to before they are imported.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        weights = _model_file(source, WEIGHTS_FILE, download_folder).read_bytes()
        vocabulary = _model_file(source, TOKENIZER_FILE, download_folder)

        # Imported only now, for that reason and because they are slow to load.
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._input_names = [entry.name for entry in self._session.get_inputs()]
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._unknown_ids = {self._tokenizer.token_to_id(token) for token in UNKNOWN_TOKENS}
        # Vectors compare only with others of the same identity.
        self.identity = hashlib.sha256(weights).hexdigest()[:16]
        # A model of the wrong kind fails here, and not in someone's search.
        self.dimensions = len(self.embed("tool"))

    def embed(self, text: str) -> Vector:
        # One text at a time: in a quantized model, a batch's texts change each other's vectors.
        encoding = self._tokenizer.encode(text[:MAX_TEXT_LENGTH].encode(errors="replace").decode())
        # Words of a script that the model cannot read would only dilute the rest.
        ids = [id_ for id_ in encoding.ids if id_ not in self._unknown_ids]
        inputs = {
            "input_ids": ids,
            "attention_mask": [1] * len(ids),
            "token_type_ids": [0] * len(ids),
        }
        feed = {name: np.array([inputs[name]], dtype=np.int64) for name in self._input_names}
        token_vectors = self._session.run(None, feed)[0][0]
        return normalize(token_vectors.mean(axis=0))

    def embed_document(self, document: Document) -> Vector:
        return normalize(np.sum([self.embed(text) for text in readings_of(document)], axis=0))

    def fingerprint(self, document: Document) -> str:
        """Changes exactly when a stored `embed_document` vector must be computed again."""
        recipe = json.dumps([self.identity, MAX_TOKENS, readings_of(document)])
        return hashlib.sha256(recipe.encode()).hexdigest()


def readings_of(document: Document) -> list[str]:
    """Three readings, which count alike. In one long text, the name would drown."""
    name = split_identifier(document.name)
    whole = f"{name}: {document.description} {split_identifier(document.parameters)}"
    # The group is in this one only, as its name may mean nothing. Lower case keeps a brand such as
    # GitHub in one piece, as people type it.
    title = split_identifier(f"{document.group.lower()} {document.name}")
    return [whole, document.description.strip() or name, title]


def _model_file(source: str, file: str, download_folder: Path | None) -> Path:
    folder = Path(source).expanduser()
    if folder.is_absolute() or folder.is_dir():
        return folder / file

    # Imported only after its telemetry was turned off.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Once it has the file, a start-up contacts nobody.
    downloaded = try_to_load_from_cache(source, file, cache_dir=download_folder)
    if isinstance(downloaded, str):
        return Path(downloaded)
    return Path(hf_hub_download(source, file, cache_dir=download_folder, token=False))
