"""SmolLM2-135M-Instruct (Hugging Face, Apache 2.0) as quantised GGUF files, served by llama.cpp."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
import requests
import safetensors
from filelock import FileLock
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(__file__).resolve().parents[2] / ".tools/cache"


def quantised(kind):
    path, full = (CACHE / f"smollm2-135m-{name}.gguf" for name in (kind, "F16"))
    partial = CACHE / "smollm2-135m.partial"
    with FileLock(CACHE / "smollm2-135m.lock"):
        if not full.exists():
            _convert(partial)
            partial.rename(full)
        if not path.exists():
            subprocess.run(["llama-quantize", full, partial, kind], check=True, capture_output=True)
            partial.rename(path)
    return path


@contextmanager
def llama_server(path, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # One thread: llama.cpp's threads spin, and crawl when they share cores with other tests.
    flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 8 --ctx-size 8192 --no-webui"
    url = f"http://127.0.0.1:{port}"
    with log.open("a") as output:
        server = subprocess.Popen(
            ["llama-server", "--model", path, *flags.split()], stdout=output, stderr=output
        )
    try:
        while not _healthy(url):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        yield url
    finally:
        server.kill()
        server.wait()


def _healthy(url):
    try:
        return requests.get(f"{url}/health", timeout=30).ok
    except requests.ConnectionError:
        return False


def _convert(target):
    names = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = Path(snapshot_download(MODEL, allow_patterns=names, cache_dir=CACHE / "hub"))
    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in names[:3])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    renamed = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in safetensors.deserialize((folder / names[3]).read_bytes()):
        bfloat16 = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        weights = (bfloat16.astype(np.uint32) << 16).view(np.float32)
        if count := heads.get(name.split(".")[-2]):
            # llama.cpp's rotary embedding pairs neighbours; the hub's pairs the two halves.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        stored = weights.astype(np.float16) if weights.ndim > 1 else weights
        writer.add_tensor(renamed.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
