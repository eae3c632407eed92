"""The jobs that the command line and the pipelines both run."""
