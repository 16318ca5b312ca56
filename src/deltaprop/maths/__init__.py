"""The mathematics in plain NumPy. Equation numbers are those of docs/guides/backpropagation.md."""
