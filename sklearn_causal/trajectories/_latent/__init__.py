"""The method of the paper: an encoder, a latent SDE and a read-out."""
