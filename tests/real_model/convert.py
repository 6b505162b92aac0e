"""Download IBM's granite-4.0-350m (Apache-2.0), and write it as the GGUF file that is named.

llama.cpp's own converter knows every model, and needs gigabytes of PyTorch for that.
This knows one. It runs in the environment of requirements.txt.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy the weights' bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "ibm-granite/granite-4.0-350m"
Q8_0 = gguf.GGMLQuantizationType.Q8_0


def add_settings(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["shared_intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added, kinds = tokenizer["added_tokens"], gguf.TokenType
    ids = tokenizer["model"]["vocab"] | {each["content"]: each["id"] for each in added}
    tokens = sorted(ids, key=ids.get)
    kind_of = {
        each["content"]: kinds.CONTROL
        if each["special"] or each["content"].startswith("<|")
        else kinds.USER_DEFINED
        for each in added
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([kind_of.get(token, kinds.NORMAL) for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


def read_tensors(folder, config):
    """Yield each tensor with llama.cpp's name for it, laid out as llama.cpp expects."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, stored in load_file(folder / "model.safetensors").items():
        tensor = stored.astype(numpy.float32)
        *_, part, _ = name.split(".")
        if part in heads:  # it rotates neighbouring values, where Transformers rotates halves
            halves = tensor.reshape(heads[part], 2, -1, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        parts = {name.replace("shared_mlp.output_linear", "mlp.down_proj"): tensor}
        if part == "input_linear":
            layer = name.partition("shared_mlp")[0]
            gate, up = numpy.split(tensor, 2)
            parts = {f"{layer}mlp.gate_proj.weight": gate, f"{layer}mlp.up_proj.weight": up}
        for each, values in parts.items():
            yield names.get_name(each, try_suffixes=[".weight"]), values


def convert(folder, target):
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "granite")
    add_settings(writer, config)
    add_vocabulary(writer, folder)
    for name, tensor in read_tensors(folder, config):
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            writer.add_tensor(name, gguf.quantize(tensor, Q8_0), raw_dtype=Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    target = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        folder = Path(scratch)
        snapshot_download(MODEL, local_dir=folder)
        convert(folder, folder / target.name)
        (folder / target.name).replace(target)
