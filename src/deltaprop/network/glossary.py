"""The parameters that several of `Network`'s docstrings share."""

NETWORK_GLOSSARY = """
Parameters
----------
hidden : str, Activation or list, default="relu"
    The activation of the hidden layers, or a list with one for each layer. The built-in ones are
    "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu" and "linear".
output : str or Activation, default="linear"
    The output function: "linear", "sigmoid", "softmax", "exp", or any hidden activation.
loss : str or Loss, default=None
    "squared_error", "binary_cross_entropy", "cross_entropy", "poisson", "absolute_error", "huber",
    "quantile", or a `Loss` of your own. By default it is the loss that matches the output.
seed : int, default=None
    Fixes the random starting weights, and the order in which `fit` takes the samples.
leaky_slope : float, default=0.01
    The slope of "leaky_relu" below zero.
huber_delta : float, default=1.0
    The size of error at which the loss "huber" turns from squared to linear.
quantile : float, default=0.5
    The quantile that the loss "quantile" fits.
x : array-like of shape (inputs,) or (samples, inputs)
    One sample, or a batch with a row for each sample.
X : array-like of shape (samples, inputs)
    The inputs, with a row for each sample.
y : array-like
    The target of each sample. After a softmax or several sigmoids, class labels may take the place
    of one-hot rows.
path : str or path-like
    The file to write.
"""
