"""From a model's importance for each base to tested motifs: seqlets, clusters, controls and logos."""
