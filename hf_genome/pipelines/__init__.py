"""transformers pipelines: thin adapters over `hf_genome.inference`."""
