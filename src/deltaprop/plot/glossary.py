"""The parameters that several of the pictures' docstrings share."""

PLOT_GLOSSARY = """
Parameters
----------
model : Network, MLPClassifier or MLPRegressor
    The network to draw. An estimator must be fitted.
X : array-like of shape (rows, inputs)
    The rows' inputs.
y : array-like
    The rows' targets.
label : class label or int, default=None
    The class of a classifier, or the output of a regressor, to explain. By default it is the one
    that the model's `explain` chooses.
names : list of str, default=None
    The inputs' names. By default they are the columns' names, if the data is a table.
title : str, default=None
    A title to use in place of the usual one.
ax : matplotlib axes, default=None
    Where to draw. By default a new figure is made. A picture with two panels takes two axes, or
    splits one.
"""
