"""Untangle two spirals, and draw what the hidden layers make of them in spirals.png."""

import numpy as np

from deltaprop import Network, plot

turn = np.tile(np.linspace(0.2, 1, 150), 2)
arm = np.repeat([0, 1], 150)
angle = 3 * np.pi * turn + np.pi * arm
X = 2 * turn[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])

net = Network([2, 32, 32, 2, 1], hidden="tanh", output="sigmoid", seed=0)
net.fit(X, arm, epochs=300, rate=0.003, batch_size=16, solver="adam")
print(f"Accuracy: {np.mean((net.predict(X)[:, 0] > 0.5) == arm):.0%}")

before, after = plot.features(net, X, arm)
before.figure.savefig("spirals.png")
