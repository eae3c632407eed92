"""Models of DNA sequence that guide the beam search."""
