"""Fit a curve one sample at a time, and watch. With no display, it saves live_fit.gif."""

import numpy as np

from deltaprop import Network, plot

random = np.random.default_rng(0)
x = np.linspace(-2, 2, 50)
y = np.sin(3 * x) * np.exp(-x * x / 4) + random.normal(0, 0.05, len(x))

net = Network([1, 16, 16, 1], hidden="tanh", seed=0)
history = net.fit(x, y, epochs=800, rate=0.04, callback=plot.LiveFit())
print(f"The loss fell from {history.loss[0]:.3f} to {history.loss[-1]:.4f}.")
