"""Tables as people keep them: their cells, their frames, and the treatments named in them."""
