"""The primitives under the model of PyTorch in `models/torch`."""
