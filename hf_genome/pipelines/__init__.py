"""transformers pipelines: thin adapters over `hf_genome.inference`."""

# Importing transformers registers every pipeline. Starting that from inside one's module would be circular.
import transformers  # noqa: F401
