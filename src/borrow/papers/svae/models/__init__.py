"""SVAE, and the Mult-VAE that it is built on."""
