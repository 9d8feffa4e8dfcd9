"""A fake GPU: tensors that compute on the CPU but enforce CUDA's device checks."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class FakeCudaTensor(torch.Tensor):
    """A tensor that reports a CUDA device."""

    is_cuda = True
    device = torch.device("cuda")


class FakeCudaMode(TorchFunctionMode):
    """A mode in which device "cuda" exists and mixing its tensors with host arrays raises."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "cpu":
            return args[0].as_subclass(torch.Tensor)
        if name == "to" and str(args[-1]) == "cuda":
            return args[0].as_subclass(FakeCudaTensor)
        if str(kwargs.get("device")) == "cuda":
            return function(*args, **kwargs | {"device": "cpu"}).as_subclass(FakeCudaTensor)
        if name == "asarray" and isinstance(args[0], FakeCudaTensor):
            return function(*args, **kwargs).as_subclass(FakeCudaTensor)
        arguments = tree_leaves((args, kwargs))
        if any(isinstance(argument, FakeCudaTensor) for argument in arguments):
            if name in ("numpy", "__array__"):
                raise TypeError("numpy cannot read a tensor on the GPU")
            # As on CUDA, scalars and indices may come from the host.
            checked_arguments = {"__getitem__": args[:1], "__setitem__": args[::2]}.get(
                name, arguments
            )
            if any(
                type(argument) in (np.ndarray, torch.Tensor) and argument.ndim
                for argument in checked_arguments
            ):
                raise TypeError(f"{name} mixes the host's arrays with the GPU's")
        return function(*args, **kwargs)
