"""The networks of the ensemble: their hyperparameters, their training and their shares."""
