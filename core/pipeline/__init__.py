"""The steps that operations share: inputs, training, prediction and outputs."""
