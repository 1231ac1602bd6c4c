"""Compiles a model, and trains it with the engine and the run folders of tfcc's programs.

net = tfcc.compile("mnist.model")
history = net.fit(x, y, epochs=5)
net.evaluate(x, y), net.predict(x), net.weights["dense/kernel"]
"""

from ._host import Error, Stopped
from ._net import History, Net, Weights, compile

__all__ = ["Error", "History", "Net", "Stopped", "Weights", "compile"]
