"""What `seqfuzz.strategies` offers to users. docs/python.md describes it."""

from seqfuzz.strategies.arrays import DType
from seqfuzz.strategies.blocks.activations import Activation, Function
from seqfuzz.strategies.blocks.attention import Attention, attentions
from seqfuzz.strategies.blocks.convolution import Convolution, convolutions
from seqfuzz.strategies.blocks.embedding import Embedding, embeddings
from seqfuzz.strategies.blocks.linear import Linear, linear_layers
from seqfuzz.strategies.blocks.linear_attention import LinearAttention, linear_attentions
from seqfuzz.strategies.blocks.memory import Memory, Topology, memories
from seqfuzz.strategies.blocks.normalisation import Normalisation, normalisations
from seqfuzz.strategies.blocks.protocol.block import Block
from seqfuzz.strategies.blocks.recurrent import Cell, Recurrent, Weights, recurrent_layers
from seqfuzz.strategies.blocks.reshaping import Squeeze, Transpose, Unsqueeze, reshapings
from seqfuzz.strategies.blocks.residual import Residual, residuals
from seqfuzz.strategies.blocks.selective_scan import SelectiveScan, selective_scans
from seqfuzz.strategies.blocks.state_space import StateSpace, state_spaces
from seqfuzz.strategies.data.case import Case, Model
from seqfuzz.strategies.data.conversion import case_from_data
from seqfuzz.strategies.data.quantisation import Grid, Quantisation
from seqfuzz.strategies.data.script import Infer, Mistake, Misuse, Query, Reset, ResetAll, Set, Trim
from seqfuzz.strategies.drawing.cases import cases
from seqfuzz.strategies.drawing.models import models, quantisations
from seqfuzz.strategies.drawing.scripts import inputs, scripts
from seqfuzz.strategies.features import Feature
from seqfuzz.strategies.filling import values

__all__ = [
    "Activation",
    "Attention",
    "Block",
    "Case",
    "Cell",
    "Convolution",
    "DType",
    "Embedding",
    "Feature",
    "Function",
    "Grid",
    "Infer",
    "Linear",
    "LinearAttention",
    "Memory",
    "Mistake",
    "Misuse",
    "Model",
    "Normalisation",
    "Quantisation",
    "Query",
    "Recurrent",
    "Reset",
    "ResetAll",
    "Residual",
    "SelectiveScan",
    "Set",
    "Squeeze",
    "StateSpace",
    "Topology",
    "Transpose",
    "Trim",
    "Unsqueeze",
    "Weights",
    "attentions",
    "case_from_data",
    "cases",
    "convolutions",
    "embeddings",
    "inputs",
    "linear_attentions",
    "linear_layers",
    "memories",
    "models",
    "normalisations",
    "quantisations",
    "recurrent_layers",
    "reshapings",
    "residuals",
    "scripts",
    "selective_scans",
    "state_spaces",
    "values",
]
