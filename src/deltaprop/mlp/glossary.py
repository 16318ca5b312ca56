"""The parameters and attributes that the docstrings of both MLP estimators share."""

MLP_GLOSSARY = """
Parameters
----------
hidden_layer_sizes : sequence of int, default=(100,)
    The number of units in each hidden layer.
activation : str, Activation or list, default="relu"
    The hidden layers' activation: scikit-learn's "identity", "logistic", "tanh" or "relu". New
    here are "leaky_relu", "gelu", "silu", "sigmoid", an `Activation` of your own, and a list with
    one activation for each hidden layer.
solver : {"adam", "sgd", "lbfgs"}, default="adam"
    The optimiser. "lbfgs" uses all rows in each iteration, and often suits small data.
alpha : float, default=0.0001
    The strength of the L2 penalty on the weights.
batch_size : int or "auto", default="auto"
    The number of rows in each update of SGD or Adam. "auto" means 200, or all if there are fewer.
learning_rate : {"constant", "invscaling", "adaptive", "cosine"}, default="constant"
    How SGD's rate changes. "invscaling" shrinks it by `power_t`, and "adaptive" divides it by 5
    whenever progress stalls. "cosine" is new, applies to Adam too, and falls to 0 over `max_iter`
    epochs.
learning_rate_init : float, default=0.001
    The rate at which SGD or Adam starts.
power_t : float, default=0.5
    The exponent of the schedule "invscaling".
max_iter : int, default=200
    The largest number of epochs, or of iterations for L-BFGS.
shuffle : bool, default=True
    Whether SGD and Adam take the rows in a new order in each epoch.
random_state : int or RandomState, default=None
    Fixes the starting weights, the shuffles and the split for early stopping.
tol : float, default=0.0001
    The least improvement in the loss, or in the validation score, that counts as progress.
verbose : bool, default=False
    Whether to print the progress of each epoch.
warm_start : bool, default=False
    Whether `fit` continues from the present weights.
momentum : float, default=0.9
    The momentum of SGD.
nesterovs_momentum : bool, default=True
    Whether SGD uses Nesterov's form of momentum.
early_stopping : bool, default=False
    Whether to hold out some rows, stop when their score no longer improves, and keep the best
    epoch's weights. It applies to SGD and Adam.
validation_fraction : float, default=0.1
    The share of the rows that early stopping holds out.
beta_1 : float, default=0.9
    The decay of Adam's mean of the gradients.
beta_2 : float, default=0.999
    The decay of Adam's mean of the squared gradients.
epsilon : float, default=1e-08
    The small number that keeps Adam from dividing by zero.
n_iter_no_change : int, default=10
    Training stops after more than this many epochs in a row without progress.
max_fun : int, default=15000
    The largest number of times that L-BFGS may compute the loss.
leaky_slope : float, default=0.01
    New: the slope of "leaky_relu" below zero.
dropout : float, default=0.0
    New: the share of the hidden units that is dropped at random for each training row.
input_dropout : float, default=0.0
    New: the share of the inputs that is dropped at random for each training row.
weight_decay : float, default=0.0
    New: decoupled weight decay. Each step multiplies the weights by 1 − rate · weight_decay.
scoring : str or callable, default=None
    New: the scikit-learn scorer for the validation rows, in place of the estimator's own score.
precision : {"float32", "bfloat16"}, default=None
    New: by default a model has the precision of X. "float32" converts X. "bfloat16" does too, and
    trains large hidden layers faster on a processor that has it, by rounding the operands of their
    matrix products.
engine : {"auto", "native", "numpy"}, default="auto"
    New: which engine does the arithmetic. "auto" takes the native one wherever it can.
n_threads : int, default=None
    New: the number of threads. By default it is as many as help. It never changes the result.
X : array-like or sparse matrix of shape (rows, features)
    The inputs. They must all be finite numbers, and they train best if they are standardised.
y : array-like of shape (rows,) or (rows, outputs)
    The targets: labels or multilabel indicators for a classifier, and numbers for a regressor.
sample_weight : array-like of shape (rows,), default=None
    How much each row counts. No weight may be negative.
network : Network
    The network whose weights, activations and loss are copied.
**settings : dict
    Any other parameters of the estimator.
path : str or path-like
    The file to write.

Attributes
----------
coefs_, intercepts_ : list of ndarray
    Each layer's weights, of shape (inputs, outputs), and its biases. You may edit or replace them.
loss_, best_loss_ : float
    The last training loss, and the lowest. With early stopping, `best_loss_` is None.
loss_curve_ : list of float
    The training loss of each epoch of SGD or Adam.
validation_scores_, validation_loss_curve_ : list of float
    The validation rows' score and loss after each epoch, or None if there are no such rows.
best_validation_score_ : float
    The best of those scores under early stopping, or else None.
n_iter_, t_ : int
    The number of epochs or iterations that ran, and of training rows that they saw.
n_features_in_, n_layers_, n_outputs_ : int
    The number of inputs, of layers with the input layer, and of outputs.
feature_names_in_ : ndarray of str
    The columns' names, if X had names.
out_activation_ : str
    The name of the output function.
engine_ : {"native", "numpy"}
    The engine that ran.
precisions_ : list of str
    What each layer last trained in: "bfloat16", "float32" or "float64".
network_ : Network
    A copy of the fitted model as a `Network`.
"""
