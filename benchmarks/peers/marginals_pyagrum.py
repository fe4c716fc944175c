"""pyAgrum's marginals of a BIF network: writes each variable's greatest probability, as JSON."""

import json
import sys

import pyagrum

network = pyagrum.loadBN(sys.argv[1])
engine = pyagrum.LazyPropagation(network)
engine.makeInference()
json.dump({name: engine.posterior(name).max() for name in network.names()}, sys.stdout)
