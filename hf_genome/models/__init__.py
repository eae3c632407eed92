"""The model families."""

# Importing transformers registers every model. Starting that from inside a model's module would be circular.
import transformers  # noqa: F401
