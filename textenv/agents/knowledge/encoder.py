"""A pretrained sentence encoder, through sentence-transformers. Its weights stay fixed."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np

from jaxsafe.core.config import expanded, parse_json, read_bytes, read_json
from jaxsafe.core.errors import InputError
from textenv.agents.words import Words

# Only these files reach the library, so it finds no code, pickle or adapter to load.
_FILES = (
    *("modules.json", "config.json", "sentence_bert_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "spiece.model"),
    "1_Pooling/config.json",
)
_MODULE = re.compile(r"sentence_transformers(\.[a-z][a-z_]*)+\.(Transformer|Pooling|Normalize)")
_MODULE_PATHS = ("", "1_Pooling", "2_Normalize")
# Settings with which a file can choose code or other weights.
_UNSAFE = re.compile(
    r"auto_map|trust_remote_code|.*_implementation.*|quantization_config|transformers_weights"
    r"|.*_(kw)?args|tokenizer_name_or_path"
)
_MOST_REMEMBERED = 2**17


class Encoder:
    """The model in a folder. Each distinct phrase is encoded once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = [name for name in _FILES if (folder / name).is_file()]
        _require_plain(folder, self._files)
        self._vectors: dict[Words, np.ndarray] = {}
        library = _imported("sentence_transformers")
        with _explained(folder), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as place:
            self.copy_to(Path(place))
            self.digest = _digest(Path(place), self._files)
            self._model = library.SentenceTransformer(
                place,
                device="cpu",
                trust_remote_code=False,
                local_files_only=True,
                model_kwargs={"use_safetensors": True},
            )
            self.size = self([("look",)]).shape[1]

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    def __call__(self, phrases: Sequence[Words]) -> np.ndarray:
        """`[phrases, size]`, each of length 1."""
        if len(self._vectors) > _MOST_REMEMBERED:
            self._vectors.clear()
        if new := [words for words in dict.fromkeys(phrases) if words not in self._vectors]:
            texts = [" ".join(words) for words in new]
            vectors = self._model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
            self._vectors.update(zip(new, vectors, strict=True))
        return np.array([self._vectors[words] for words in phrases], np.float32)

    def copy_to(self, folder: Path) -> None:
        for name in self._files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / name, folder / name)


def find_encoder(name: str | os.PathLike[str]) -> Encoder:
    """That of a folder, or else of a model on the Hugging Face Hub."""
    if (folder := expanded(name)).is_dir():
        return Encoder(folder.absolute())
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise InputError(f"encoder {name}: there is no such folder.")
    _imported("sentence_transformers")
    repository = name if "/" in name else f"sentence-transformers/{name}"
    with _explained(f"encoder {name}", "is no folder, and cannot be had from the Hugging Face Hub"):
        found = _imported("huggingface_hub").snapshot_download(
            repository, allow_patterns=list(_FILES)
        )
    return Encoder(Path(found))


def _require_plain(folder: Path, files: Sequence[str]) -> None:
    for name in ("modules.json", "config.json", "model.safetensors"):
        if name not in files:
            raise InputError(
                f"{folder}: has no {name}. An encoder is a sentence-transformers model with its "
                "weights in model.safetensors; pickled weights are never loaded."
            )
    path = folder / "modules.json"
    modules = parse_json(read_bytes(path, 2**20).decode("utf-8-sig", "replace"), path)
    for module in modules if isinstance(modules, list) else [None]:
        own = module if isinstance(module, dict) else {}
        if not _MODULE.fullmatch(str(own.get("type"))) or own.get("path") not in _MODULE_PATHS:
            raise InputError(
                f"{path}: has the module {own.get('type')!r:.80} in {own.get('path')!r:.40}. Only "
                "the library's own Transformer, Pooling and Normalize are loaded, in that order."
            )
    for name in (name for name in files if name.endswith("config.json")):
        for key in filter(_UNSAFE.fullmatch, _keys(read_json(folder / name))):
            raise InputError(
                f"{folder / name}: sets {key}, which can load code. Use another model."
            )


def _keys(settings: Any) -> Iterator[str]:
    """Those that are set, at any depth."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        if value:
            yield from (key, *_keys(value))


def _digest(folder: Path, files: Sequence[str]) -> str:
    total = hashlib.sha256()
    for name in files:
        with (folder / name).open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]


def _imported(package: str) -> Any:
    try:
        return import_module(package)
    except ImportError:
        raise InputError(
            "A sentence encoder needs sentence-transformers: pip install 'jaxsafe[encoder]'."
        ) from None


@contextmanager
def _explained(source: object, problem: str = "cannot be loaded as an encoder") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The libraries have no common kind of error.
        cause = str(error).strip().partition("\n")[0].removesuffix(".")
        raise InputError(f"{source}: {problem}: {cause}.") from None
