"""Finds the checkpoint to go on from, and keeps a run from writing over another."""

import re
from pathlib import Path

from safetensors import safe_open
from transformers import PreTrainedModel

from hf_genome.errors import InputError
from hf_genome.inference.checkpoints import naming_load_errors
from hf_genome.training.arguments import RecipeArguments

LAST_CHECKPOINT = "last"
SAME_COMMAND = "Resume with the settings that the run began with."


def checkpoint_to_resume(arguments: RecipeArguments) -> str | None:
    folder, wanted = Path(arguments.output_dir), arguments.resume_from_checkpoint
    if folder.is_file():
        raise InputError(f"{folder}: is a file, but --output_dir must be a folder.")
    complete = {
        int(step[1]): path
        for path in folder.glob("checkpoint-*")
        if (step := re.fullmatch(r"checkpoint-(\d+)", path.name)) and _is_complete(path)
    }
    if wanted == LAST_CHECKPOINT:
        wanted = str(complete[max(complete)]) if complete else None
    elif wanted and not _is_complete(Path(wanted)):
        raise InputError(f"{wanted}: not a checkpoint of a training run, nor `{LAST_CHECKPOINT}`.")
    is_same_run = wanted and Path(wanted).resolve().parent == folder.resolve()
    if not is_same_run and (complete or (folder / "config.json").exists()):
        remedy = f", or go on with --resume_from_checkpoint {LAST_CHECKPOINT}" if complete else ""
        raise InputError(f"{folder}: already holds a model. Choose another --output_dir{remedy}.")
    return wanted or None


def check_same_model(checkpoint: str, model: PreTrainedModel) -> None:
    """`Trainer` would load the weights that fit, and leave the others random."""
    with naming_load_errors(checkpoint), safe_open(Path(checkpoint, "model.safetensors"), "pt") as file:
        saved = {(name, tuple(file.get_slice(name).get_shape())) for name in file.keys()}  # noqa: SIM118
    own = {(name, tuple(weight.shape)) for name, weight in model.state_dict().items()}
    if different := [entry for entry in saved ^ own if entry[0] not in model.all_tied_weights_keys]:
        raise InputError(f"{checkpoint}: is of another model ({min(different)[0]}). {SAME_COMMAND}")


def _is_complete(checkpoint: Path) -> bool:
    state = checkpoint / "trainer_state.json"  # This is written last.
    return state.is_file() and state.stat().st_size > 0
