"""The scikit-learn faces: argument checks and fitted attributes."""
