"""Serve a Python function to opdiff as a kernel.

    from opdiff_adapter import serve

    def kernel(query, key, value, beta, g, initial_state, actual_seq_lengths, scale):
        ...
        return out, final_state

    serve(kernel, op="gated_delta_rule", dtypes=["f16"], tensors="torch")

Then run `opdiff check -- python FILE`. This file needs only NumPy and Python 3.9,
and is meant to be copied beside the kernel.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import importlib
import inspect
import io
import json
import os
import shlex
import struct
import sys
import time
import traceback
from collections.abc import Callable, Container, Iterable, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, NoReturn

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Unsupported", "serve"]


class Unsupported(Exception):  # noqa: N818 - a refusal is not an error
    """Raise this to refuse a case. opdiff counts it as skipped."""


class _Operator(NamedTuple):
    inputs: tuple[str, ...]  # the first is always sent, and has the activation type
    attributes: Mapping[str, Callable[[Mapping[str, str]], object]]  # read from the metadata
    outputs: Mapping[str, str]  # in order; each of type "activation" or "state"
    features: Mapping[str, str | None]  # the parameter that each needs, if any


_OPERATORS = {
    "gated_delta_rule": _Operator(
        inputs=("query", "key", "value", "beta", "g", "gk", "initial_state", "actual_seq_lengths"),
        attributes={
            # The text is only long enough to identify a float32.
            "scale": lambda metadata: float(np.float32(metadata["scale"])),
            "l2norm": lambda metadata: metadata.get("l2norm") == "1",
        },
        outputs={"out": "activation", "final_state": "state"},
        features={
            "no_g": None,
            "no_beta": None,
            "no_initial_state": None,
            "empty_seq": None,
            "beta2": None,
            "l2norm": "l2norm",
            "gk": "gk",
            "g_inf": None,
        },
    ),
    "add": _Operator(inputs=("x", "y"), attributes={}, outputs={"out": "activation"}, features={}),
}


def serve(
    kernel: Callable[..., object],
    *,
    op: str,
    name: str = "",
    dtypes: str | Iterable[str] = "f32",
    state_dtype: str = "same",
    precision: str = "same",
    rounds_state: str = "chunk",
    domain: str | Iterable[str] = (),
    features: str | Iterable[str] = (),
    tensors: str = "numpy",
    device: object = None,
) -> None:
    """Answer opdiff's requests with `kernel` until opdiff is done.

    The kernel gets the inputs that its signature names, and returns its outputs as a
    tuple, a dict by name, or a single tensor. It may overwrite its inputs.

    Args:
        kernel: The function under test.
        op: "gated_delta_rule" or "add".
        name: Shown in reports; the command by default.
        dtypes: The activation types it takes, of "f16", "bf16" and "f32".
        state_dtype: "same" as the activations, or "f32".
        precision: The narrowest type that an intermediate value passes through:
            "same", "f32", "tf32", "f16" or "bf16". Error bounds follow from it.
        rounds_state: Whether the state is narrowed to that once a "chunk" or every "token".
        domain: The shapes it supports, such as "dk<=128,dv%16==0"; all by default.
        features: The optional inputs and modes that it may be sent.
        tensors: "numpy", with bf16 widened to float32, or "torch".
        device: Where torch inputs are put; the CPU by default.
    """
    operator = _OPERATORS[_choose("op", op, _OPERATORS)]
    dtypes = [_choose("dtype", dtype, ("f16", "bf16", "f32")) for dtype in _split(dtypes)]
    features = [_choose("feature", feature, operator.features) for feature in _split(features)]
    hello = {
        "op": op,
        "name": name,
        "dtypes": ",".join(dtypes),
        "state_dtype": _choose("state_dtype", state_dtype, ("same", "f32")),
        "precision": _choose("precision", precision, ("same", "f32", "tf32", "f16", "bf16")),
        "rounds_state": _choose("rounds_state", rounds_state, ("chunk", "token")),
        "domain": ",".join(_split(domain)),
        "features": ",".join(features),
    }
    parameters = _parameters(kernel, operator)
    _check_features(features, operator, parameters)
    requests, replies = _claim_standard_streams()
    faulthandler.enable(2)
    server = _Server(kernel, operator, parameters, _library(tensors, device), state_dtype)
    try:
        _write_frame(replies, {key: value for key, value in hello.items() if value}, {})
        while (request := _read_frame(requests)) is not None:
            metadata, outputs = server.answer(request)
            _flush_logs()
            _write_frame(replies, metadata, outputs)
    except BrokenPipeError:
        pass
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        requests.close()
        os.close(replies)


# Start-up checks


def _refuse(problem: str) -> NoReturn:
    sys.stderr.write(f"opdiff_adapter: {problem}\n")
    sys.exit(2)


def _split(items: str | Iterable[str]) -> list[str]:
    text = items if isinstance(items, str) else ",".join(items)
    return [item.strip() for item in text.split(",") if item.strip()]


def _choose(what: str, value: str, choices: Iterable[str]) -> str:
    # opdiff ignores a feature that it does not know, so a typo would pass untested.
    if value not in choices:
        remedy = f"use one of {', '.join(choices)}" if choices else "this operator has none"
        _refuse(f"unknown {what} {value!r}: {remedy}")
    return value


def _parameters(kernel: Callable[..., object], operator: _Operator) -> dict[str, bool]:
    """Map each input that the kernel takes to whether its parameter has a default."""
    known = [*operator.inputs, *operator.attributes]
    remedy = f"wrap it in a function with parameters from {', '.join(known)}"
    try:
        signature = inspect.signature(kernel)
    except (TypeError, ValueError):
        _refuse(f"cannot read the signature of {kernel!r}: {remedy}")

    taken: dict[str, bool] = {}
    for name, parameter in signature.parameters.items():
        has_default = parameter.default is not parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD:
            taken = dict.fromkeys(known, False) | taken
        elif parameter.kind is parameter.VAR_POSITIONAL:
            continue
        elif name in known and parameter.kind is parameter.POSITIONAL_ONLY:
            _refuse(f"inputs are passed by name, but {name!r} is positional-only: {remedy}")
        elif name in known:
            taken[name] = has_default
        elif not has_default:
            _refuse(
                f"the kernel's parameter {name!r} is not an input: "
                f"give it a default, or rename it to one of {', '.join(known)}"
            )
    if not taken:
        _refuse(f"the kernel names no input: {remedy}")
    return taken


def _check_features(features: Iterable[str], operator: _Operator, taken: Container[str]) -> None:
    for feature in features:
        needed = operator.features[feature]
        if needed and needed not in taken:
            _refuse(
                f"the feature {feature!r} is declared, but the kernel cannot receive it: "
                f"add a parameter named {needed!r}, or drop the feature"
            )


# Calls


class _Tensor(NamedTuple):
    dtype: str  # as safetensors spells it
    array: NDArray[Any]  # BF16 is held as its bits


class _Server(NamedTuple):
    kernel: Callable[..., object]
    operator: _Operator
    parameters: Mapping[str, bool]
    library: _NumPy | _Torch
    state_dtype: str

    def answer(self, request: bytes) -> tuple[dict[str, str], dict[str, _Tensor]]:
        try:
            return self._call(*_decode(request))
        except Exception as error:  # noqa: BLE001 - every failure is a reply
            traceback.print_exc()
            message = _one_line(f"{type(error).__name__}: {error}")
        # A GPU fault fails every later call too, which would put the blame on innocent
        # cases. This raises if so: the process ends, and opdiff starts a fresh one.
        self.library.synchronize()
        return {"status": "error", "message": message}, {}

    def _call(
        self, metadata: Mapping[str, str], inputs: Mapping[str, _Tensor]
    ) -> tuple[dict[str, str], dict[str, _Tensor]]:
        arguments = self._arguments(metadata, inputs)
        self.library.synchronize()
        start = time.perf_counter_ns()
        try:
            result = self.kernel(**arguments)
        except (Unsupported, NotImplementedError) as refusal:
            return {"status": "unsupported", "message": _one_line(str(refusal))}, {}
        self.library.synchronize()
        elapsed = time.perf_counter_ns() - start

        activation = inputs[self.operator.inputs[0]].dtype
        dtypes = {
            "activation": activation,
            "state": "F32" if self.state_dtype == "f32" else activation,
        }
        results = self._by_name(result)
        outputs = {
            name: _narrow(_from_result(name, results[name]), dtypes[role])
            for name, role in self.operator.outputs.items()
            if results.get(name) is not None
        }
        return {"status": "ok", "kernel_ns": str(elapsed)}, outputs

    def _arguments(
        self, metadata: Mapping[str, str], inputs: Mapping[str, _Tensor]
    ) -> dict[str, object]:
        arguments = {}
        for name, has_default in self.parameters.items():
            if name in self.operator.attributes:
                arguments[name] = self.operator.attributes[name](metadata)
            elif name in inputs:
                arguments[name] = self.library.argument(inputs[name])
            elif not has_default:
                arguments[name] = None
        return arguments

    def _by_name(self, result: object) -> Mapping[str, object]:
        if isinstance(result, Mapping):
            return result
        values = result if isinstance(result, (tuple, list)) else (result,)
        names = self.operator.outputs
        if len(values) > len(names):
            raise ValueError(f"the kernel returned {len(values)} values, want {', '.join(names)}")
        return dict(zip(names, values))


_MESSAGE_LIMIT = 500


def _one_line(text: str) -> str:
    # Lone surrogates, as in an undecodable file name, are not valid in the header.
    return " ".join(text.split())[:_MESSAGE_LIMIT].encode(errors="backslashreplace").decode()


# Tensor libraries

_STORAGE = {
    "F16": "<f2",
    "F32": "<f4",
    "F64": "<f8",
    "I8": "|i1",
    "I16": "<i2",
    "I32": "<i4",
    "I64": "<i8",
    "U8": "|u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
    "BOOL": "|b1",
    "BF16": "<u2",
}
_DTYPE_OF = {storage: dtype for dtype, storage in _STORAGE.items() if dtype != "BF16"}
_ALIGNMENT = 64  # enough for the aligned loads of any SIMD unit


class _NumPy:
    def argument(self, tensor: _Tensor) -> object:
        array = tensor.array
        if tensor.dtype == "BF16":
            array = (array.astype(np.uint32) << 16).view(np.float32)
        memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        aligned = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        aligned[...] = array
        return aligned

    def synchronize(self) -> None:
        pass


class _Torch:
    def __init__(self, device: object) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.device = self.torch.empty(0, device=device).device

    def argument(self, tensor: _Tensor) -> object:
        if tensor.dtype == "BF16":
            host = self.torch.from_numpy(tensor.array.view(np.int16).copy())
            host = host.view(self.torch.bfloat16)
        else:
            host = self.torch.from_numpy(tensor.array.copy())
        # Only memory from torch's own allocator is aligned and resizable.
        return host.to(self.device, copy=True)

    def synchronize(self) -> None:
        backend: Any = getattr(self.torch, self.device.type, None)
        if self.device.type == "mps":
            backend.synchronize()
        elif hasattr(backend, "synchronize"):
            backend.synchronize(self.device)


def _library(tensors: str, device: object) -> _NumPy | _Torch:
    if _choose("tensors", tensors, ("numpy", "torch")) == "numpy":
        if device is not None:
            _refuse('device= is only for torch: add tensors="torch"')
        return _NumPy()
    try:
        return _Torch("cpu" if device is None else device)
    except ImportError as error:
        _refuse(f'{error}: install it for {sys.executable}, or use tensors="numpy"')
    except (RuntimeError, AssertionError) as error:
        _refuse(f"torch cannot use device={device!r}; choose another: {_one_line(str(error))}")


def _from_result(name: str, result: Any) -> _Tensor:
    torch: Any = sys.modules.get("torch")
    if torch is not None and isinstance(result, torch.Tensor):
        result = result.detach().cpu().resolve_neg()
        if result.dtype == torch.bfloat16:
            return _Tensor("BF16", result.view(torch.int16).numpy().view(np.uint16))
        result = result.numpy()
    array = np.asarray(result)
    if array.dtype.name == "bfloat16":
        return _Tensor("BF16", array.view(np.uint16))
    if array.dtype.type is np.longdouble:
        return _Tensor("F64", array)  # always narrowed before it is sent
    dtype = _DTYPE_OF.get(array.dtype.str.replace(">", "<"))
    if dtype is None:
        raise TypeError(
            f"{name} is a {type(result).__name__} of {array.dtype}, want a floating-point tensor"
        )
    return _Tensor(dtype, array)


# Rounding


def _narrow(tensor: _Tensor, dtype: str) -> _Tensor:
    """Round a wider float to dtype, once, to nearest-even.

    Any other mismatch is sent as it is, for opdiff to report: converting it would hide
    a state kept in half precision, or f16 returned for bf16.
    """
    if tensor.dtype == dtype or tensor.dtype not in ("F32", "F64"):
        return tensor
    values = tensor.array.reshape(-1)
    rounded: NDArray[Any]
    with np.errstate(all="ignore"):
        if dtype == "F32":
            rounded = values.astype(np.float32)
        else:
            single = values.astype(np.float32) if tensor.dtype == "F32" else _round_to_odd(values)
            rounded = single.astype(np.float16) if dtype == "F16" else _round_to_bf16(single)
    return _Tensor(dtype, rounded.reshape(tensor.array.shape))


def _round_to_odd(values: NDArray[Any]) -> NDArray[np.float32]:
    """Truncate to float32 and set the last bit if that lost anything.

    Rounding to nearest here could land on a tie of the next rounding; an odd value never does.
    """
    single = values.astype(np.float32)
    inexact = single != values
    overshot = np.abs(single) > np.abs(values)
    bits = single.view(np.uint32)
    bits -= overshot
    bits |= inexact
    return single


def _round_to_bf16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    bits = values.view(np.uint32)
    upper = bits >> 16
    nearest = (bits + np.uint32(0x7FFF) + (upper & 1)) >> 16
    # Rounding a NaN's payload could turn it into an infinity, or wrap around to zero.
    return np.where(np.isnan(values), upper | 0x40, nearest).astype(np.uint16)


# Wire protocol 1

_MAGIC = b"OPDIFF1\n"
_LENGTH = struct.Struct("<Q")


def _claim_standard_streams() -> tuple[BinaryIO, int]:
    """Move the protocol to private descriptors, out of reach of C code and subprocesses."""
    if os.isatty(0) or os.isatty(1):
        _refuse(
            "this is a kernel, which talks to opdiff over pipes. Run it as\n\n"
            f"    opdiff check -- python {shlex.join(sys.argv)}\n\n"
            "Through ssh or docker, leave out -t."
        )
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    # Flushing only now sends earlier prints to standard error too.
    _flush_logs()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # so that the last prints survive a crash
    return requests, replies


_LIBC = ctypes.CDLL(None) if os.name == "posix" else None


def _flush_logs() -> None:
    """Push out buffered text, so that it is shown with the call that printed it."""
    for stream in (sys.stdout, sys.__stdout__, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            if stream is not None:
                stream.flush()
    if _LIBC is not None:
        _LIBC.fflush(None)


def _read_frame(stream: BinaryIO) -> bytes | None:
    """Return the next frame's safetensors file, or None at the end of input."""
    prefix = stream.read(len(_MAGIC) + _LENGTH.size)
    if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
        _refuse(f"got {prefix!r} in place of a request: run this under `opdiff check --`")
    if len(prefix) < len(_MAGIC) + _LENGTH.size:
        return None
    (size,) = _LENGTH.unpack_from(prefix, len(_MAGIC))
    body = stream.read(size)
    return body if len(body) == size else None


def _decode(body: bytes) -> tuple[dict[str, str], dict[str, _Tensor]]:
    (header_size,) = _LENGTH.unpack_from(body)
    data_start = _LENGTH.size + header_size
    header = json.loads(body[_LENGTH.size : data_start])
    metadata = header.pop("__metadata__", None) or {}
    data = memoryview(body)[data_start:]
    tensors = {}
    for name, entry in header.items():
        # The protocol lets opdiff add tensors, and their types may be new as well.
        if storage := _STORAGE.get(entry["dtype"]):
            begin, end = entry["data_offsets"]
            array = np.frombuffer(data[begin:end], storage).reshape(entry["shape"])
            tensors[name] = _Tensor(entry["dtype"], array)
    return metadata, tensors


def _write_frame(fd: int, metadata: Mapping[str, str], tensors: Mapping[str, _Tensor]) -> None:
    header: dict[str, object] = {"__metadata__": metadata}
    blobs = []
    offset = 0
    for name, (dtype, array) in tensors.items():
        blob = array.astype(_STORAGE[dtype], copy=False).tobytes()
        span = [offset, offset + len(blob)]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": span}
        blobs.append(blob)
        offset += len(blob)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    size = _LENGTH.size + len(text) + offset
    frame = b"".join([_MAGIC, _LENGTH.pack(size), _LENGTH.pack(len(text)), text, *blobs])
    # Unbuffered, so that a broken pipe leaves nothing for the interpreter to flush at exit.
    unsent = memoryview(frame)
    while unsent:
        unsent = unsent[os.write(fd, unsent) :]
