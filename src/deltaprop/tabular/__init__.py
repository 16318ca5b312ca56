"""From a raw table to an ensemble of networks: column kinds, encoding, recipes and blending."""
