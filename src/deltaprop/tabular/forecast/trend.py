"""The slope of a steady trend, where the seasons and the other columns have their say too."""

import numpy as np

from deltaprop.arrays import Array
from deltaprop.columns.date import CYCLES, Date
from deltaprop.columns.encoder import Encoder
from deltaprop.columns.numeric import Numeric
from deltaprop.engines.interface import Samples
from deltaprop.engines.threads import one_blas_thread

MAX_TREND_COVARIATES = 200
"""More columns than this would make the least squares slow, and hardly change the slope."""


def steady_slope(samples: Samples, times: Array, encoder: Encoder, column: Numeric) -> Array:
    """Return each output's slope by least squares. A quarter of the span halves a row's weight.

    The slope of a line alone would take a season for a trend.
    """
    embedding = encoder.embedding(2, False)
    # Target encodings know the later rows.
    own = set(encoder.feature_indices[column.name]).union(*encoder.target_encoding_indices)
    numbers = [i for i in range(embedding.direct + len(embedding.curves)) if i not in own]
    others = [samples.inputs[:, numbers[: min(MAX_TREND_COVARIATES, len(times) // 10)]]]
    if isinstance(column, Date) and np.ptp(times) > (year := CYCLES["day of year"]):
        angles = 2 * np.pi / year * times[:, None] * [1, 2]
        others += [np.sin(angles), np.cos(angles)]
    span = np.ptp(times) or 1.0
    design = np.column_stack([(times - times.mean()) / span, np.ones(len(times)), *others])
    recency = 0.5 ** ((times.max() - times) / (span / 4))
    roots = np.sqrt(samples.row_weights * recency)[:, None]
    with one_blas_thread():
        return np.asarray(np.linalg.lstsq(design * roots, samples.targets * roots)[0][0] / span)
