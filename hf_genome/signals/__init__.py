"""Raw signal: what a read is, which chemistry made it, and how it is scaled and packed for a network."""
