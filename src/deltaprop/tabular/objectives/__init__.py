"""All that differs between classification and regression: losses, baselines and scores."""
