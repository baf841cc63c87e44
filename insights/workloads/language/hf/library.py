"""The model that the transformers library builds from a configuration."""

import inspect
import logging
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
from torch import nn

from backends.base import torch_at_least
from insights.core.errors import UsageError
from insights.engine.worker.failure import Failure, summary
from insights.workloads.language.hf import sizes
from insights.workloads.language.hf.config import FILE, Config
from insights.workloads.network.model import SEED

# They name code to fetch, or weights that we do not have.
_IGNORED = ("auto_map", "quantization_config", "attn_implementation", "experts_implementation")
_SLOW = re.compile(r"slow|fall(s|ing)? back|fast path", re.IGNORECASE)


def _import_transformers() -> Any:
    if not find_spec("transformers"):
        raise Failure("error", 'This model needs the transformers library. Run pip install ".[hf]" in this project.')
    import transformers
    from huggingface_hub import constants

    if not transformers.is_torch_available():
        versions = f"transformers {transformers.__version__} needs a newer torch than {torch.__version__}"
        raise Failure("error", f'{versions}. Upgrade torch, or run pip install "transformers<5".')
    constants.HF_HUB_OFFLINE = True  # whatever else a model would like to download
    if not torch_at_least(2, 5):
        transformers.AttentionMaskInterface.register("sdpa", _attention_mask)
    return transformers


def _attention_mask(**arguments: Any) -> Any:
    """Beside torch 2.4, transformers repairs the mask for padded text, with code that fails on a batch without any."""
    from transformers.masking_utils import sdpa_mask

    return sdpa_mask(**{"allow_torch_fix": arguments.get("attention_mask") is not None} | arguments)


class _Listener(logging.Handler):
    def __init__(self, hear: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._hear = hear
        self._heard: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        cause = re.sub(r"^`\w+`", "", message)  # it repeats itself for each function of a missing package
        if _SLOW.search(message) and cause not in self._heard:
            self._heard.add(cause)
            self._hear(message)


def on_slow_code(hear: Callable[[str], None]) -> None:
    """Pass on each of transformers' warnings that it runs slow code in place of a kernel."""
    logger = _import_transformers().logging.get_logger()
    logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))
    logger.handlers = [each for each in logger.handlers if not isinstance(each, _Listener)]
    logger.addHandler(_Listener(hear))


class LibraryModel:
    def __init__(self, config: Config) -> None:
        self._library, self._name = _import_transformers(), config.name
        try:
            whole = self._parse(_without_ignored(config.fields))
            self.text = whole.get_text_config() if config.has_other_parts else whole
            self._config, self._factory = self._choose_factory(whole)
            self.notes = sizes.judge_defaults(config, _defaults_taken(self.text, config.text))
            self.empty = self.build(torch.device("meta"), torch.float32)
        except (Failure, UsageError):
            raise
        except Exception as error:
            raise Failure("error", f"{FILE} of {self._name} gives no model ({summary(error)}). Mend it.") from error

    def _parse(self, fields: dict[str, Any]) -> Any:
        library = self._library
        if (kind := fields["model_type"]) not in library.CONFIG_MAPPING:
            lacks = f"transformers {library.__version__} lacks the model type {kind!r} of {self._name}"
            raise Failure("error", f"{lacks}, and remote code is never run. Run pip install -U transformers.")
        return library.CONFIG_MAPPING[kind].from_dict(fields)

    def _choose_factory(self, whole: Any) -> tuple[Any, Any]:
        library, text = self._library, self.text
        masked = type(text) in library.MODEL_FOR_MASKED_LM_MAPPING and not getattr(text, "is_decoder", False)
        if not (masked or whole.is_encoder_decoder or text.is_encoder_decoder):
            if type(text) in library.MODEL_FOR_CAUSAL_LM_MAPPING:
                return text, library.AutoModelForCausalLM
            if text is not whole and type(whole) in library.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                return whole, library.AutoModelForImageTextToText
        problem = f"{self._name} is a {whole.model_type} model, not a causal one"
        raise Failure("error", f"{problem}. Run it as FILE.py:FUNCTION.")

    def build(self, device: torch.device, dtype: torch.dtype) -> Any:
        """With seeded random weights."""
        torch.manual_seed(SEED)
        with device:
            model = self._factory.from_config(self._config, dtype=dtype, trust_remote_code=False)
        if self._config is not self.text:
            self._drop_other_parts(model)
        return model

    def _drop_other_parts(self, model: Any) -> None:
        """Where transformers has no class for the text model alone."""
        others = tuple({type(getattr(self._config, name)) for name in self._config.sub_configs} - {type(self.text)})
        for parent in list(model.modules()):
            for name, child in list(parent.named_children()):
                if isinstance(getattr(child, "config", None), others):
                    setattr(parent, name, nn.Identity())


def _without_ignored(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in fields.items() if not any(word in name for word in _IGNORED)}
    return {name: _without_ignored(value) if isinstance(value, dict) else value for name, value in kept.items()}


def _defaults_taken(parsed: Any, given: dict[str, Any]) -> dict[str, tuple[str, int]]:
    """The sizes that the file leaves out: by their usual key, this model type's key and its default."""
    declared, aliases = inspect.signature(type(parsed).__init__).parameters, parsed.attribute_map
    found = {}
    for size in sizes.KEYS:
        key = aliases.get(size, size)
        spellings = {key, *(alias for alias, meant in aliases.items() if meant == key)}
        default = declared[key].default if key in declared else None
        if type(default) is int and vars(parsed).get(key) == default and not spellings & given.keys():
            found[size] = key, default
    return found
