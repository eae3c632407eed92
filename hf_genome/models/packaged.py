"""Lets a checkpoint load through `trust_remote_code=True` without holding a copy of any model code."""

from pathlib import Path
from typing import Any, ClassVar

SHIM_MODULE = "hf_genome_shim"

# The import is inside `try`, or transformers would advise installing a PyPI name that is not this project's.
_SHIM = '''"""Loads this checkpoint's classes from the installed hf_genome package."""

try:
    from hf_genome.registration import *  # noqa: F403
except ModuleNotFoundError as error:
    raise ImportError("This model needs hf_genome. Run `pip install .` in a clone of it.") from error
'''


class Packaged:
    """First in the bases of every model, and through `PackagedSettings` of every config and extractor."""

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Does nothing. After a remote-code load, transformers would copy our source into later saves."""


class PackagedSettings(Packaged):
    """For classes that are saved as JSON: points their Auto classes at a shim, saved beside them."""

    auto_classes: ClassVar[dict[str, str]]

    def to_dict(self) -> dict[str, Any]:
        auto_map = {auto: f"{SHIM_MODULE}.{name}" for auto, name in self.auto_classes.items()}
        return {**super().to_dict(), "auto_map": auto_map}  # type: ignore[misc]

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        # Written first, so that `push_to_hub=True` finds it.
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        Path(save_directory, f"{SHIM_MODULE}.py").write_text(_SHIM)
        return super().save_pretrained(save_directory, *args, **kwargs)  # type: ignore[misc]
