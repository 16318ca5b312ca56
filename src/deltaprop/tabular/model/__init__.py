"""The fitted model: predicting, explaining, exporting, checking and describing it."""
