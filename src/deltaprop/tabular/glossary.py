"""The parameters and attributes that the docstrings of both Tabular estimators share."""

TABULAR_GLOSSARY = """
Parameters
----------
effort : {"fast", "normal", "best"}, default="normal"
    How much time to spend on accuracy. "best" also searches the networks' depth, width and rates.
time_limit : float, default=None
    The seconds that `fit` may take. It then returns the best model that it has so far.
kinds : dict, default=None
    Fixes how some columns are read, as in ``{"zip": "category", "row": "ignore"}``. A key is a
    column's name or position. A value is "number", "date", "time", "category", "quantity", "text",
    "identifier", "vector" or "ignore". By default each column's kind is inferred from its cells.
categorical : list or mask, default=None
    The names or positions of columns to read as categories.
text : list or mask, default=None
    The names or positions of columns to read as free text.
monotonic_cst : dict or list, default=None
    Monotone constraints. The prediction never falls as a column marked 1 rises, and never rises
    as a column marked -1 does. A list has 1, -1 or 0 for each column. For a classifier, the
    constraint is on the probability of the positive class.
decimal : {".", ","}, default=None
    The decimal mark of numbers that are given as text. It is needed only if they are ambiguous.
dates : {"dmy", "mdy", "ymd"}, default=None
    The order of day, month and year in dates that are given as text, if that is ambiguous.
missing : list, default=None
    Your own words or numbers for a missing value, such as ``["n.d.", -999]``.
hidden_layer_sizes : sequence of int, default=None
    The hidden layers of a network of your own, in place of those that the fit would choose. The
    table is still prepared in the same way.
activation : str, default=None
    The activation of the hidden layers, such as "relu" or "tanh". By default the fit chooses it.
epochs : int, default=None
    How many epochs each network trains for. By default the fit chooses.
n_members : int, default=None
    The number of networks in the ensemble, which then all have the same weight.
distil : bool, default=False
    Whether to replace the ensemble with one network that has learned from it. That network
    predicts several times faster.
cv : int, splitter or list, default=None
    The cross-validation: a number of folds, a scikit-learn splitter, or a list of (train, test)
    rows. By default there are 5 folds, or 10 with ``effort="best"``.
random_state : int or RandomState, default=None
    The seed. One seed gives one model on any number of cores, unless `time_limit` cuts it short.
n_jobs : int, default=None
    How many networks train at once. By default it is what `joblib.parallel_config` says, or else
    one for each core.
engine : {"auto", "native", "numpy"}, default="auto"
    Which engine does the arithmetic. "auto" takes the native one if it is installed.
verbose : bool, default=False
    Whether to print the fit's progress.
X : table
    A pandas, polars, Arrow or Dask table, a dict of columns, a list of rows, or an array. Cells may
    be numbers, text, dates or missing. To a fitted model, one row may be a dict of single values.
y : array-like
    The target of each row: a label for a classifier, and one or more numbers for a regressor. If X
    is a Dask DataFrame, it may be the name of a column.
sample_weight : str or array-like, default=None
    How much each row counts, as the name of a column of X or as the values.
X_val : table, default=None
    A validation set, which takes the place of cross-validation. Every network then trains on all
    of X and is scored on these rows.
y_val : array-like, default=None
    The targets of `X_val`.
groups : str or array-like, default=None
    Each row's group, such as its customer or patient, as a column's name or as the values. All rows
    of a group stay in one fold, so that the score holds for new groups.
time : str or array-like, default=None
    Each row's time, as a column's name or, in `fit`, as the values. It gives a score on the latest
    rows, and lets a regressor forecast. By default it is the date column, if just one has no
    missing values.
series : list of str, default=None
    The columns that name a row's series, such as a shop and an item. A regressor forecasts each
    series on its own level and trend. By default they are inferred, and ``[]`` means one series.
exposure : str or array-like, default=None
    What a regressor's count or amount is proportional to, such as the years that a policy ran. If
    it names a column, `predict` gives each row's expected amount. `fit` also takes the values, and
    predictions and intervals are then rates.
label : class label, default=None
    The class to explain. By default it is the positive one of two classes, and each row's
    predicted class if there are more.
output : int, default=0
    Which output to explain, if there are several.
**reading : dict
    How to read a file, as with the command's flags: `encoding`, `delimiter`, `header`, `skip`,
    `sheet`, `decimal`, `dates`, `missing` and `skip_bad_rows`.
path : str or path-like
    The file to write.

Attributes
----------
forward_score_, forward_loss_ : float
    The score and the loss on the latest fifth of the rows, from networks that learned only from
    the earlier ones. They are None if the table has no time.
feature_importances_ : ndarray of shape (columns,)
    Each column's share of the rise in held-out loss when columns are shuffled one at a time.
n_members_ : int
    The number of networks in the ensemble.
engine_ : {"native", "numpy"}
    The engine that ran.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of str
    The columns' names, if X had names.
"""
