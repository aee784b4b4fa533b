"""A CUDA device for machines without one. No driver is touched.

Its tensors say that they are on cuda:0 and hold CPU values. As on a GPU, they do not mix with host
tensors or turn into arrays. The device counts launches and waits, and replays captured graphs. It
has the CPU's kernels and autocast rules, so it says nothing about cuDNN, Triton or NCCL.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
import torch._dynamo  # reads torch.cuda as it is imported, so it must not see the patches
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CAPABILITIES = {"bfloat16": (9, 0), "float16": (7, 5)}  # an H100 and a T4
# To C++ the device is cpu:0, which is not plain cpu, and for which autograd needs no driver.
_INNER = torch.device("cpu", 0)
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READS_VALUES = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "bincount"}
_NO_KERNEL = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_unsafe_view",
}
_PRODUCTS = {"convolution", "convolution_backward", "mm", "addmm", "bmm", "baddbmm"}


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_cpu = torch.device("cuda", 0), True, False

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, *layout, dtype=values.dtype, device=_INNER
        )
        tensor.on_host = values
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise RuntimeError(f"{op} was given a tensor of a pretend device that has been closed")


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_device = torch.device(device).type == "cuda"


def _each(function, value):
    """Applies it to the tensors in nested lists, tuples and dictionaries."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_each(function, item) for item in value)
    if isinstance(value, dict):
        return {key: _each(function, item) for key, item in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _tensors(value):
    found = []
    _each(found.append, value)
    return found


def _compute(op, args, kwargs):
    """Products of 16-bit floats add up in float32, as on tensor cores. Most CPUs take ages."""
    dtypes = {each.dtype for each in _tensors(args)} if op._opname in _PRODUCTS else None
    if dtypes not in ({torch.float16}, {torch.bfloat16}):
        return op(*args, **kwargs)
    return _each(lambda wide: wide.to(*dtypes), op(*_each(torch.Tensor.float, args), **kwargs))


class Graph:
    """Repeats the captured operators on the same memory, and with the same Python numbers."""

    def __init__(self, device):
        self.device, self.calls, self.memory = device, [], {}

    def remember(self, tensors):
        for storage in map(torch.Tensor.untyped_storage, tensors):
            if storage.data_ptr() not in self.memory:
                self.memory[storage.data_ptr()] = storage, storage.clone()

    def replay(self):
        self.device.launches["graph"] += 1
        with torch.no_grad():
            for op, args, kwargs, results in self.calls:
                for result, values in zip(
                    results, _tensors(_compute(op, args, kwargs)), strict=True
                ):
                    if values.data_ptr() != result.data_ptr():
                        result.copy_(values)


class Device(TorchDispatchMode):
    """`launches` and `waits` count by operator."""

    def __init__(self):
        super().__init__()
        self.launches, self.waits, self.capturing = Counter(), Counter(), None

    def reset(self):
        self.launches.clear()
        self.waits.clear()

    @contextmanager
    def capture(self, graph, stream):
        self.capturing = graph
        try:
            yield
        finally:
            self.capturing = None
        for storage, before in graph.memory.values():  # capturing runs nothing
            storage.copy_(before)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, op._opname
        given = _tensors([args, kwargs])
        there = [each for each in given if isinstance(each, DeviceTensor)]
        ends_there = kwargs["device"] == _INNER if kwargs.get("device") else bool(there)
        if not there and not ends_there:
            return op(*args, **kwargs)
        here = [each for each in given if not isinstance(each, DeviceTensor)]
        if name == "copy_":
            ends_there = isinstance(args[0], DeviceTensor)
        elif name != "_to_copy":
            here = [each for each in here if each.ndim]  # a scalar travels with the launch
            if here and there and not (name in _INDEXING and args[0] is there[0]):
                raise RuntimeError(f"{op} mixes tensors on cuda:0 and on the cpu")

        masked = name in _INDEXING and any(at.dtype == torch.bool for at in _tensors(args[1]))
        if here or masked or not ends_there or name in _READS_VALUES:
            if self.capturing:
                raise RuntimeError(f"{op} waits for the device while a graph is being captured")
            self.waits[name] += 1
        elif not op.is_view and name not in _NO_KERNEL:
            self.launches[name] += 1

        args, kwargs = _each(lambda each: getattr(each, "on_host", each), [args, kwargs])
        if kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        if self.capturing:
            self.capturing.remember(_tensors([args, kwargs]))
        results = _compute(op, args, kwargs)
        if self.capturing and not op.is_view:
            self.capturing.calls.append((op, args, kwargs, _tensors(results)))
        if not ends_there:
            return results
        changed = {id(each.on_host): each for each in there} if op._schema.is_mutable else {}
        return _each(lambda at: changed[id(at)] if id(at) in changed else DeviceTensor(at), results)


class _Naming(TorchFunctionMode):
    """Turns "cuda" into the inner device, before C++ would look for a driver."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.device:
            return function(*args, **kwargs or {})

        def inner(value):
            named = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return _INNER if named else value

        args, kwargs = [*map(inner, args)], {k: inner(v) for k, v in (kwargs or {}).items()}
        if (generator := kwargs.get("generator")) and "device" in kwargs:
            on_device = getattr(generator, "on_device", False)
            if on_device != (kwargs["device"] == _INNER):
                raise RuntimeError(f"{function.__name__} has another device's generator")
        if function is torch.Tensor.new_tensor and isinstance(args[0], DeviceTensor):
            like, function = args.pop(0), torch.tensor
            kwargs = {"dtype": like.dtype, "device": _INNER} | kwargs
        # These fill their result from Python, which goes round the dispatcher.
        from_python = function in (torch.tensor, torch.as_tensor)
        if from_python and kwargs.get("device") == _INNER and not isinstance(args[0], DeviceTensor):
            return function(*args, **kwargs | {"device": "cpu"}).to(_INNER)
        return function(*args, **kwargs)


@contextmanager
def pretend_cuda(precision="bfloat16"):
    """Yields the `Device`, on which `precision: auto` means that precision."""
    device, autocast = Device(), torch.autocast
    stream = SimpleNamespace(wait_stream=lambda _: None)

    with ExitStack() as stack:
        # A module's parameters must be replaced, because they change their class.
        torch.__future__.set_overwrite_module_params_on_conversion(True)
        stack.callback(torch.__future__.set_overwrite_module_params_on_conversion, False)
        for context in (
            mock.patch.multiple(
                torch.cuda,
                is_available=lambda: True,
                device_count=lambda: 1,
                get_arch_list=lambda: ["sm_75", "sm_90"],
                get_device_capability=lambda *_: CAPABILITIES[precision],
                mem_get_info=lambda *_: (2**33, 2**33),
                CUDAGraph=lambda: Graph(device),
                graph=device.capture,
                Stream=lambda: stream,
                current_stream=lambda: stream,
                stream=nullcontext,
            ),
            mock.patch.multiple(
                torch,
                Generator=_Generator,
                inference_mode=torch.no_grad,
                autocast=lambda _, *rest, **options: autocast("cpu", *rest, **options),
            ),
            mock.patch.object(torch.accelerator, "current_accelerator", return_value=None),
            _Naming(),
            device,
        ):
            stack.enter_context(context)
        yield device
