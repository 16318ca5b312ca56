"""The slope of a prediction in each number of its row, by backpropagation.

The chain runs back from the prediction to the members' mean output, through each network and its
embedding to the row's features, and through each column's scaling to the user's units.
"""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.cells import Cells
from deltaprop.columns.date import Date
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.columns.piece import Piece
from deltaprop.engines.threads import one_blas_thread
from deltaprop.maths import backprop
from deltaprop.tabular.members.averaging import Networks


def feature_slopes(networks: Networks, rows: Array, upstream: Array) -> Array:
    """Carry the slope in the networks' mean output back to each feature of the rows."""
    rows, slopes = rows.astype(np.float64), np.zeros(rows.shape)
    for share, network in networks:
        net, parameters = network.architecture, network.parameters.copy(np.float64)
        assert net.embedding
        inputs = net.embedding.forward(parameters.embedding, rows)
        with one_blas_thread():  # The products are too small to share.
            z, _ = backprop.forward(net, parameters, inputs)
            delta, _ = backprop.backward(net, parameters, z, net.output.backward(z[-1], upstream))
            at_inputs = delta[0] @ parameters.weights[0]
        own = net.embedding.cell_gradients(parameters.embedding, rows, at_inputs)
        slopes[:, : own.shape[1]] += share * own
    return slopes


def column_slopes(encoder: Encoder, piece: Piece, by_feature: Array) -> Array:
    """Return the slope in each used column. It is NaN where a cell is not a number."""
    slopes = np.full((len(by_feature), len(encoder.used)), np.nan)
    for place, column in enumerate(encoder.used):
        if isinstance(column, Numeric) and column.scales and not isinstance(column, Date):
            own = column.scales[0].slopes(column.values(Cells(piece, column.name, encoder.missing)))
            indices = encoder.feature_indices[column.name][: len(own)]
            slopes[:, place] = (by_feature[:, indices] * np.column_stack(own)).sum(axis=1)
    return slopes
