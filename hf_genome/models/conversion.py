"""What every converter shares: loading a foreign file safely, accounting for its tensors, and saving."""

import collections
import contextlib
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import torch
from huggingface_hub import ModelCard, ModelCardData
from transformers import FeatureExtractionMixin, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_genome.errors import InputError
from hf_genome.io.output import atomic_folder

Model = TypeVar("Model", bound=PreTrainedModel)


class Conversion(NamedTuple):
    """`tensors` were kept. The `computed` ones were checked, and follow from a formula.

    The `dropped` ones belong to no head that the model has.
    """

    origin: str
    tensors: int
    parameters: int
    computed: Sequence[str] = ()
    dropped: Sequence[str] = ()


class _Inert:
    """Stands in for whatever else a training run pickled, such as callbacks and schedulers."""

    def __init__(self, *arguments: object, **options: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def load_foreign(file: IO[bytes], source: Path) -> Any:
    """Load with `weights_only=True`. Nothing that the file names is imported or called."""
    names = []
    with contextlib.suppress(Exception):  # Only zip files can be listed. Loading reports any damage.
        names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    file.seek(0)
    stand_ins = [
        (collections.OrderedDict if name.endswith(".AttributeDict") else _Inert, name) for name in names
    ]
    try:
        with torch.serialization.safe_globals(list(stand_ins)):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{source}: the weights are truncated or damaged, or cannot be loaded safely."
        ) from error


def model_from_tensors(
    source: Path,
    model_class: Callable[[Any], Model],
    config: PreTrainedConfig,
    tensors: Mapping[str, Any],
    rename: Callable[[str], str],
) -> Model:
    """Every tensor must fill one place in the model, and every place must be filled."""
    with torch.device("meta"):
        model = model_class(config)
    expected, state, faults = model.state_dict(), {}, []
    for foreign_key, tensor in tensors.items():
        key = rename(str(foreign_key))
        if key not in expected or key in state or not isinstance(tensor, torch.Tensor):
            faults.append(f"{foreign_key} is unexpected")
        elif tensor.shape not in (
            expected[key].shape,
            (*expected[key].shape, 1),
        ):  # A linear layer as a conv.
            faults.append(f"{foreign_key} is {list(tensor.shape)}, not {list(expected[key].shape)}")
        elif not tensor.isfinite().all():
            faults.append(f"{foreign_key} is not finite")
        state[key] = tensor
    faults += [f"nothing fills {key}" for key in expected if key not in state]
    if faults:
        more = f"; and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(f"{source}: the weights do not fit the model: {'; '.join(faults[:3])}{more}.")
    state = {
        key: state[key].reshape(like.shape).to(like.dtype, copy=True).contiguous()
        for key, like in expected.items()
    }
    model.load_state_dict(state, assign=True)
    return model.eval()


def save_converted(
    out_dir: Path,
    model: PreTrainedModel,
    extractor: FeatureExtractionMixin | PreTrainedTokenizerBase,
    conversion: Conversion,
    checksum: str,
    card_data: Mapping[str, Any],
    licence: bytes | None = None,
) -> None:
    """The card's template is converted_card.md, beside the model's code."""
    template = resources.files(type(model).__module__.rpartition(".")[0]) / "converted_card.md"
    card = ModelCard.from_template(
        ModelCardData(library_name="transformers", **card_data),
        template_str=template.read_text(encoding="utf-8"),
        **conversion._asdict(),
        config=model.config,
        extractor=extractor,
        checksum=checksum,
    )
    with atomic_folder(out_dir) as folder:
        model.save_pretrained(folder)
        extractor.save_pretrained(folder)
        card.save(folder / "README.md")
        if licence:
            (folder / "LICENSE").write_bytes(licence)
