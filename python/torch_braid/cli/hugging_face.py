"""Loads a model of the transformers library, and makes up inputs that suit it."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_braid.cli.errors import UsageError
from torch_braid.cli.models import Model, Parameter
from torch_braid.formatting import summarize_error

_TOKENS = 128
_DECODED_TOKENS = 16
_IMAGE_SIDE = 224
_SAMPLES = 16_000  # a second of speech


class _Positional(torch.nn.Module):
    """Takes the model's inputs by position, and returns its tensors by name, with no cache.

    The model's submodules are its own, so that layers keep their names.
    """

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self._modules.update(model._modules)
        self._parameters.update(model._parameters)
        self._buffers.update(model._buffers)
        options = {"use_cache": False} if _takes(model, "use_cache") else {}

        def forward(*tensors: Tensor) -> dict[str, Tensor]:
            outputs = model(**dict(zip(names, tensors, strict=True)), **options, return_dict=True)
            return {name: value for name, value in outputs.items() if isinstance(value, Tensor)}

        forward.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
        )
        self.forward = forward


class _Examples:
    """A method for each kind of input. `first` is the main input, or stands for a batch of one."""

    def __init__(self, model: Any) -> None:
        self._dtype = model.dtype
        self._config = model.config
        self._text = model.config.get_text_config()
        self._generator = torch.Generator().manual_seed(0)

    def input_ids(self, first: Tensor) -> Tensor:
        positions = getattr(self._text, "max_position_embeddings", None) or _TOKENS
        return self._tokens(len(first), min(_TOKENS, positions))

    def decoder_input_ids(self, first: Tensor) -> Tensor:
        return self._tokens(len(first), _DECODED_TOKENS)

    def attention_mask(self, first: Tensor) -> Tensor:
        return torch.ones_like(first)

    def token_type_ids(self, first: Tensor) -> Tensor:
        return torch.zeros_like(first)

    def pixel_values(self, first: Tensor) -> Tensor:
        config = self._config
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        size: Any = getattr(vision, "image_size", None) or _IMAGE_SIDE
        sides = [size, size] if isinstance(size, int) else size
        return self._normal(len(first), getattr(vision, "num_channels", 3), *sides)

    def input_values(self, first: Tensor) -> Tensor:
        return self._normal(len(first), _SAMPLES)

    def input_features(self, first: Tensor) -> Tensor:
        frames = 2 * self._config.max_source_positions  # the encoder halves them
        return self._normal(len(first), self._config.num_mel_bins, frames)

    def _tokens(self, *sizes: int) -> Tensor:
        return torch.randint(self._text.vocab_size, sizes, generator=self._generator)

    def _normal(self, *sizes: int) -> Tensor:
        return torch.randn(sizes, generator=self._generator).to(self._dtype)


def _takes(model: Any, name: str) -> bool:
    return name in inspect.signature(model.forward).parameters


def _input_names(model: Any) -> list[str]:
    main = model.main_input_name
    is_text = main == "input_ids"
    wanted = {
        "pixel_values": is_text,
        "attention_mask": is_text,
        "token_type_ids": is_text and getattr(model.config, "type_vocab_size", 0) > 1,
        "decoder_input_ids": model.config.is_encoder_decoder,
    }
    return [main, *(name for name in wanted if wanted[name] and _takes(model, name))]


def _from_pretrained(source: str) -> Any:
    try:
        import transformers
    except ImportError:
        raise UsageError(
            f"loading {source} needs a package: pip install 'torch-braid[huggingface]'"
        ) from None
    logging: Any = transformers.logging
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        classes = (getattr(transformers, name, None) for name in config.architectures or ())
        architecture = next(filter(None, classes), transformers.AutoModel)
        return architecture.from_pretrained(source, config=config, trust_remote_code=False)
    except Exception as error:  # each of the libraries below has its own exceptions
        raise UsageError(
            f"cannot load {source} as a Hugging Face model: {summarize_error(error)}"
        ) from None


def load_pretrained(source: str) -> Model:
    """`source` is a name on the hub, or a folder from `save_pretrained`."""
    model = _from_pretrained(source)
    main, *others = names = _input_names(model)
    examples = _Examples(model)
    makers: list[Callable[[Tensor], Tensor]] = [getattr(examples, name) for name in others]
    parameters = [
        Parameter(main, "Tensor"),
        *(Parameter(x, "Tensor", False, make) for x, make in zip(others, makers, strict=True)),
    ]
    try:
        example_inputs = (getattr(examples, main)(torch.empty(1)),)
    except AttributeError:  # the input is of another kind, so the user must give it
        example_inputs = None
    return Model(_Positional(model, names).eval(), parameters, example_inputs)
