"""llama.cpp as a peer, on a Hugging Face Llama model's own weights."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

_FORMATS = {"int8": "Q8_0", "int4": "Q4_0"}
_LAYER_TENSORS = {
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def _with_paired_halves(weight: Tensor, head_size: int) -> Tensor:
    """Hugging Face rotates a head's two halves together, and llama.cpp its neighbouring pairs."""
    return weight.view(-1, 2, head_size // 2, weight.shape[1]).transpose(1, 2).reshape_as(weight)


def write_gguf(model: Any, path: Path) -> None:
    """The model's output layer is tied to its embedding. The file has no tokenizer."""
    import gguf

    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    def add(name: str, weight: Tensor) -> None:
        if weight.dtype == torch.bfloat16 and weight.dim() == 2:
            raw = weight.detach().view(torch.uint8).numpy()
            writer.add_tensor(f"{name}.weight", raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
        else:
            writer.add_tensor(f"{name}.weight", weight.detach().float().numpy())

    add("token_embd", model.model.embed_tokens.weight)
    add("output_norm", model.model.norm.weight)
    for number, layer in enumerate(model.model.layers):
        for name, submodule in _LAYER_TENSORS.items():
            weight = layer.get_submodule(submodule).weight
            if name in ("attn_q", "attn_k"):
                weight = _with_paired_halves(weight, config.head_dim)
            add(f"blk.{number}.{name}", weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _quantized(api: Any, source: Path, precision: str) -> Path:
    target = source.with_suffix(f".{precision}.gguf")
    settings = api.llama_model_quantize_default_params()
    settings.ftype = getattr(api, f"LLAMA_FTYPE_MOSTLY_{_FORMATS[precision]}")
    if api.llama_model_quantize(bytes(source), bytes(target), settings):
        raise RuntimeError("llama_model_quantize failed")
    return target


class LlamaCpp:
    """Calls the C library directly, with its default cache and attention."""

    def __init__(
        self, model: Any, path: Path, context_length: int, precision: str | None = None
    ) -> None:
        import llama_cpp

        write_gguf(model, path)
        self._api = llama_cpp
        self._vocabulary = model.config.vocab_size
        llama_cpp.set_verbose(False)
        llama_cpp.llama_backend_init()
        if precision:
            path = _quantized(llama_cpp, path, precision)
        weights = llama_cpp.llama_model_load_from_file(
            bytes(path), llama_cpp.llama_model_default_params()
        )
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = context_length
        settings.n_threads = settings.n_threads_batch = torch.get_num_threads()
        self._context = llama_cpp.llama_init_from_model(weights, settings)

    def start(self, prompt: list[int]) -> Tensor:
        self._api.llama_memory_clear(self._api.llama_get_memory(self._context), True)
        return self.feed(prompt)

    def feed(self, tokens: list[int]) -> Tensor:
        """Gives the logits after the last token."""
        array = (self._api.llama_token * len(tokens))(*tokens)
        if self._api.llama_decode(self._context, self._api.llama_batch_get_one(array, len(tokens))):
            raise RuntimeError("llama_decode failed")
        logits = self._api.llama_get_logits_ith(self._context, -1)
        return torch.from_numpy(np.ctypeslib.as_array(logits, (self._vocabulary,)))
