"""The one training loop, and every decision that it hands to an engine."""
