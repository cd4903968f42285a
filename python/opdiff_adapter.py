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
import functools
import importlib
import inspect
import io
import json
import math
import mmap
import os
import shlex
import struct
import sys
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, NoReturn, Optional

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Operator", "Unsupported", "serve"]


class Unsupported(Exception):  # noqa: N818 - a refusal is not an error
    """Raise this to refuse a case. opdiff counts it as skipped."""


class Operator:
    """What the adapter needs to know of an operator. Make one for an operator of your own.

    Args:
        name: The operator's name.
        inputs: Its input tensors. The first is always sent, and has the activation type.
        outputs: Its outputs, in the order in which a kernel returns them.
        attributes: The numbers that come with each call.
        f32_outputs: The outputs that are f32 whatever the activations are.
        features: Those that a kernel can declare. NAME:PARAMETER also says what it must then take.
    """

    # What only an operator from opdiff_reference has.
    has_reference = False
    masks: Collection[str] = ()
    constants: Collection[str] = ()  # float inputs without a gradient

    def __init__(
        self,
        name: str,
        inputs: str | Iterable[str],
        outputs: str | Iterable[str],
        attributes: str | Iterable[str] = (),
        f32_outputs: str | Iterable[str] = (),
        features: str | Iterable[str] = (),
    ) -> None:
        self.name, self.inputs, self.outputs = name, _split(inputs), _split(outputs)
        self.f32_outputs = _split(f32_outputs)
        self.attributes: dict[str, _Reader] = dict.fromkeys(_split(attributes), _number)
        self.features = dict(item.partition(":")[::2] for item in _split(features))

    def name_outputs(self, result: object) -> dict[str, object]:
        """Return a function's outputs by name."""
        return _by_name(result, self.outputs, "the kernel")

    def output_type(self, name: str, activation: str) -> str:
        """Return the type to which a wider output is rounded, as safetensors spells it."""
        return "F32" if name in self.f32_outputs else activation


def _by_name(result: object, names: Sequence[str], who: str) -> dict[str, object]:
    if not isinstance(result, Mapping):
        values = result if isinstance(result, (tuple, list)) else (result,)
        if len(values) > len(names):
            raise ValueError(f"{who} returned {len(values)} values, want {', '.join(names)}")
        result = dict(zip(names, values))
    return {name: result[name] for name in names if result.get(name) is not None}


_Reader = Callable[[Optional[str]], object]  # of a value in the metadata


def _number(text: str | None) -> float:
    # The text may be only long enough to identify a float32.
    return float(np.float32(text))


def _reader(kind: str, usual: str = "") -> _Reader:
    if kind == "flag":
        return lambda text: (text or usual) == "1"
    if kind == "text":
        return lambda text: text or usual or None
    return _number if kind == "number" else lambda text: int(text or 0)


def _split(items: str | Iterable[str]) -> list[str]:
    text = items if isinstance(items, str) else ",".join(items)
    return [item.strip() for item in text.split(",") if item.strip()]


def _built_in(name: str, options: str = "", **lists: str) -> Operator:
    """Read each option as NAME:TYPE or NAME:TYPE:USUAL."""
    operator = Operator(name, **lists)
    for option, *kind in (item.split(":") for item in _split(options)):
        operator.attributes[option] = _reader(*kind)
    return operator


def _in_library(name: str, outputs: str, constants: str = "", **lists: str) -> Operator:
    """Return an operator whose PyTorch reference opdiff holds. It takes f32 for any output."""
    operator = _built_in(name, outputs=outputs, f32_outputs=outputs, **lists)
    operator.constants = _split(constants)
    return operator


# Generated from the operators' signatures by `go test ./python -update`.
# fmt: off
_BUILT_IN = (
    _built_in(
        "gated_delta_rule",
        inputs="query, key, value, beta, g, gk, actual_seq_lengths, initial_state",
        outputs="out, final_state",
        options="scale:number, l2norm:flag:0",
        features="backward, beta2, empty_seq, g_inf, gk:gk, l2norm:l2norm, no_beta, no_g, "
            "no_initial_state",
    ),
    _built_in(
        "recurrent_gated_delta_rule",
        inputs="query, key, value, beta, g, gk, actual_seq_lengths, state, ssm_state_indices, "
            "num_accepted_tokens",
        outputs="out, final_state",
        options="scale:number",
        features="accepted:num_accepted_tokens, empty_seq, gk:gk, no_g, padding_slots",
    ),
    _built_in(
        "matmul",
        inputs="a, b, bias, group_sizes, a_scale, b_scale",
        outputs="out",
        options="m:size, n:size, k:size, trans_a:flag:0, trans_b:flag:0, format_a:text:nd, "
            "format_b:text:nd, mx:text",
        features="backward, bias:bias, grouped:group_sizes, mxfp4:a_scale, mxfp8_e4m3:a_scale, "
            "mxfp8_e5m2:a_scale, nz_a, nz_b, trans_a, trans_b",
    ),
    _built_in(
        "softmax",
        inputs="x, mask",
        outputs="out",
        features="backward, mask:mask, neg_inf",
    ),
    _built_in(
        "add",
        inputs="x, y",
        outputs="out",
    ),
    _in_library(
        "attention",
        inputs="q, k, v, sinks, cu_seqlens_q, cu_seqlens_k",
        outputs="out, lse",
        options="causal:flag:1, scale:number, window:integer, softcap:number, return_lse:flag:0",
        features="backward, sinks:sinks, scale:scale, window:window, softcap:softcap, "
            "return_lse:return_lse",
    ),
    _in_library(
        "causal_conv1d",
        inputs="x, weight, bias, initial_state, cu_seqlens",
        outputs="out, final_state",
        options="silu:flag:1, return_state:flag:0",
        features="backward, initial_state:initial_state, return_state:return_state",
    ),
    _in_library(
        "cross_entropy",
        inputs="logits, target",
        outputs="out",
        options="reduction:text:none, smoothing:number, softcap:number",
        features="backward, smoothing:smoothing, softcap:softcap",
    ),
    _in_library(
        "layer_norm",
        inputs="x, weight, bias, residual, gate",
        outputs="out, summed",
        options="eps:number",
        features="backward, residual:residual, gate:gate",
    ),
    _in_library(
        "moe_router",
        inputs="logits, bias",
        outputs="weights, indices",
        constants="bias",
        options="renormalize:flag:1, sigmoid:flag:0, k:size",
        features="backward, bias:bias, sigmoid:sigmoid",
    ),
    _in_library(
        "paged_attention",
        inputs="q, seq_lens, block_table, k_cache, v_cache, k_scale, v_scale",
        outputs="out",
        options="fp8:flag:0, window:integer, stale_nan:flag:0",
        features="fp8:fp8, window:window, stale_nan:stale_nan",
    ),
    _in_library(
        "quantize",
        inputs="x",
        outputs="q, scale",
        options="to:text:int8, by:text:token, least:number, block:size",
        features="least:least",
    ),
    _in_library(
        "quantized_matmul",
        inputs="x, w, x_scale, w_scale, w_zero, bias",
        outputs="out",
        options="scheme:text:int8, block:size",
    ),
    _in_library(
        "rms_norm",
        inputs="x, weight, residual, pre_gate, gate",
        outputs="out, summed",
        options="eps:number, plus_one:flag:0",
        features="backward, residual:residual, pre_gate:pre_gate, gate:gate, plus_one:plus_one",
    ),
    _in_library(
        "rope",
        inputs="x, positions",
        outputs="out",
        options="base:number, interleaved:flag:0, rotary:size, context:size",
        features="backward, interleaved:interleaved",
    ),
    _in_library(
        "ssd",
        inputs="x, dt, a, b, c, d, initial_state",
        outputs="out, final_state",
        options="return_state:flag:0",
        features="backward, d:d, initial_state:initial_state, return_state:return_state",
    ),
    _in_library(
        "swiglu",
        inputs="gate, up",
        outputs="out",
        options="gelu:flag:0, limit:number",
        features="backward, gelu:gelu, limit:limit",
    ),
)
_STATES = _split("initial_state, state")  # the inputs that become final_state
# fmt: on
_OPERATORS = {operator.name: operator for operator in _BUILT_IN}
_ALWAYS = "always_"  # before a feature: every call must use it
_STRIDED = {"strided": "", "strided_rows": ""}  # the features that every operator has
_BACKWARD, _GRADIENT = "backward", "grad_"  # a feature, and what goes before a tensor's name


def serve(
    kernel: Callable[..., object],
    *,
    op: str | Operator,
    name: str = "",
    dtypes: str | Iterable[str] = "f32",
    state_dtype: str = "same",
    precision: str = "same",
    rounds_state: str = "chunk",
    domain: str | Iterable[str] = (),
    features: str | Iterable[str] = (),
    overwrites: str | Iterable[str] = (),
    in_place: str | Iterable[str] | Mapping[str, str] = (),
    compiles: str | Iterable[str] = (),
    tensors: str = "",
    device: object = None,
    backward: bool | Callable[..., object] = False,
) -> None:
    """Answer opdiff's requests with `kernel` until opdiff is done.

    The kernel gets the inputs that its signature names, and returns its outputs as a
    tuple, a dict by name, or a single tensor. It is a fault to write outside an input,
    or to change one without returning it as an output.

    Args:
        kernel: The function under test.
        op: A name that `opdiff list` shows, such as "gated_delta_rule" or "attention",
            a function under opdiff_reference.reference, or an Operator of your own.
        name: Shown in reports; the command by default.
        dtypes: The activation types it takes, of "f16", "bf16" and "f32".
        state_dtype: "same" as the activations, or "f32".
        precision: The narrowest type that an intermediate value passes through:
            "same", "f32", "tf32", "f16" or "bf16". Error bounds follow from it.
        rounds_state: Whether the state is narrowed to that once a "chunk" or every "token".
        domain: The sizes and values it takes, such as "dk<=128,dv%16==0,g>=-1"; all by default.
        features: The optional inputs and modes that it may be sent. With "strided" the inputs
            have any strides, and with "strided_rows" any that leave the last axis dense.
        overwrites: Inputs that it may change although it does not return them.
        in_place: Inputs that it must update, each as INPUT or as INPUT:OUTPUT. That output is
            read from the caller's buffer. It is final_state for a state, and else the first.
        compiles: The axes for whose sizes it compiles anew, such as "dk,dv".
        tensors: "numpy", with bf16 widened to float32, or "torch", as is usual for a reference.
        device: Where torch inputs are put; the CPU by default.
        backward: Whether gradients are judged too. With True, autograd takes them through
            the kernel. A function takes inputs, outputs and grad_OUTPUT by name, and
            returns a dict of grad_INPUT, or a tuple in the order of the float inputs.
    """
    operator = _find_operator(op)
    dtypes = [_choose("dtype", dtype, ("f16", "bf16", "f32")) for dtype in _split(dtypes)]
    features = _split(features)
    overwrites = _split(overwrites)
    for tensor in overwrites:
        if not (backward and tensor.startswith(_GRADIENT)):
            _choose("input", tensor, operator.inputs)
    tensors = tensors or ("torch" if operator.has_reference else "numpy")
    features = _with_backward(features, backward, tensors, operator)
    updates = _updates(in_place, operator)
    strided = bool(_STRIDED.keys() & features)
    # A wrapper from opdiff_layout names them, so that a pass does not claim their strides.
    dense = [f"{name}.layout==plain" for name in getattr(kernel, "copied_inputs", ()) if strided]
    hello = {
        "op": operator.name,
        "name": name,
        "dtypes": ",".join(dtypes),
        "state_dtype": _choose("state_dtype", state_dtype, ("same", "f32")),
        "precision": _choose("precision", precision, ("same", "f32", "tf32", "f16", "bf16")),
        "rounds_state": _choose("rounds_state", rounds_state, ("chunk", "token")),
        "domain": ",".join([*_split(domain), *dense]),
        "features": ",".join(features),
        "overwrites": ",".join(overwrites) * strided,
        "in_place": ",".join(map(":".join, updates.items())),
        "compiles": ",".join(_split(compiles)),
        "reference": "own" * operator.has_reference,
    }
    parameters = _parameters(kernel, operator)
    for feature in features:
        plain = _choose("feature", feature.removeprefix(_ALWAYS), operator.features | _STRIDED)
        needed = operator.features.get(plain)
        # An attribute that is the same in every call tells the kernel nothing.
        if needed and needed not in parameters and (plain == feature or needed in operator.inputs):
            _refuse(
                f"the feature {feature!r} is declared, but the kernel cannot receive it: "
                f"add a parameter named {needed!r}, or drop the feature"
            )
    for tensor in updates.keys() - parameters.keys():
        _refuse(f"in_place has {tensor!r}, which the kernel does not take: add that parameter")
    with _Wire() as wire:
        library = _library(tensors, device)
        hello["reach"] = library.reach() if strided else ""
        writes = _Writes(overwrites, updates, strided)
        server = _Server(kernel, backward, operator, parameters, library, state_dtype, writes)
        wire.send({key: value for key, value in hello.items() if value}, {})
        for request in wire:
            wire.send(*server.answer(request))


# Start-up checks


def _refuse(problem: str) -> NoReturn:
    sys.stderr.write(f"opdiff_adapter: {problem}\n")
    sys.exit(2)


def _choose(what: str, value: str, choices: Iterable[str]) -> str:
    if value not in choices:
        remedy = f"use one of {', '.join(choices)}" if choices else "this operator has none"
        _refuse(f"unknown {what} {value!r}: {remedy}")
    return value


def _find_operator(op: object) -> Operator:
    if isinstance(op, Operator):
        return op
    if not isinstance(op, str) or op not in _OPERATORS:
        _refuse(
            f"unknown op {getattr(op, '__name__', op)!r}: use one of {', '.join(_OPERATORS)}. "
            "For any other, put @reference on its PyTorch function and pass that function; "
            "`opdiff init --op custom` writes an example"
        )
    return _OPERATORS[op]


def _updates(in_place: str | Iterable[str] | Mapping[str, str], op: Operator) -> dict[str, str]:
    if isinstance(in_place, bool):
        _refuse(f'in_place names the inputs that are updated, as in in_place="{op.inputs[0]}"')
    if not isinstance(in_place, Mapping):
        in_place = dict(item.partition(":")[::2] for item in _split(in_place))
    updates, (first,) = {}, op.name_outputs(0)  # opdiff itself checks the outputs' names
    for name, output in in_place.items():
        usual = "final_state" if name in _STATES and "final_state" in op.outputs else first
        updates[_choose("input", name, op.inputs)] = output or usual
    if len(set(updates.values())) < len(updates):
        _refuse("in_place leaves one output in two inputs: give each as INPUT:OUTPUT")
    return updates


def _with_backward(
    features: list[str], backward: object, tensors: str, operator: Operator
) -> list[str]:
    declared = any(feature.removeprefix(_ALWAYS) == _BACKWARD for feature in features)
    if declared and not backward:
        _refuse("the feature 'backward' needs serve(backward=True), or a function in its place")
    if backward and _BACKWARD not in operator.features:
        _refuse(f"{operator.name} has no backward pass: leave out backward=")
    if backward and not callable(backward) and tensors != "torch":
        _refuse('backward=True uses autograd: add tensors="torch", or give backward= a function')
    return [*features, _BACKWARD] if backward and not declared else features


def _parameters(kernel: Callable[..., object], operator: Operator) -> dict[str, bool]:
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


# Calls

_MESSAGE_LIMIT = 500


class _Tensor(NamedTuple):
    dtype: str  # as safetensors spells it
    array: NDArray[Any]  # BF16 is held as its bits


_Contents = tuple[dict[str, str], dict[str, _Tensor]]  # of a frame: metadata and tensors


class _Writes(NamedTuple):
    """What a kernel declares about changing its inputs."""

    overwrites: list[str]
    in_place: Mapping[str, str]  # each input, with the output that it becomes
    strided: bool  # opdiff must then know of every change, as it may send an input expanded


class _Server(NamedTuple):
    kernel: Callable[..., object]
    backward: bool | Callable[..., object]
    operator: Operator
    parameters: Mapping[str, bool]
    library: _NumPy | _Torch
    state_dtype: str
    writes: _Writes

    def answer(self, request: bytes) -> _Contents:
        try:
            return self._call(*_decode(request))
        except Exception as error:  # noqa: BLE001 - every failure is a reply
            if self.library.allocations.stood_in_the_way(error):
                return self.answer(request)
            traceback.print_exc()
            message = _one_line(f"{type(error).__name__}: {error}")
        # A GPU fault fails every later call too, which would put the blame on innocent
        # cases. This raises if so: the process ends, and opdiff starts a fresh one.
        self.library.synchronize()
        return {"status": "error", "message": message}, {}

    def _call(self, metadata: Mapping[str, str], inputs: Mapping[str, _Tensor]) -> _Contents:
        backward = bool(self.backward) and metadata.get(_BACKWARD) == "1"
        try:
            given, guarded = self._place(metadata, inputs, backward)
        except Unsupported as refusal:
            return {"status": "unsupported", "message": _one_line(str(refusal))}, {}
        self.library.synchronize()
        start = time.perf_counter_ns()
        try:
            with self.library.allocations.guarded("opdiff.timed" not in metadata):
                results = self._differentiate(given, inputs) if backward else self._forward(given)
        except (Unsupported, NotImplementedError) as refusal:
            self.library.synchronize()
            # A kernel that works in place may refuse halfway, so only the margins count.
            fault = self._fault(guarded, lambda *_: True)
            return fault or {"status": "unsupported", "message": _one_line(str(refusal))}, {}
        self.library.synchronize()
        elapsed = time.perf_counter_ns() - start

        first = next(inputs[name].dtype for name in self.operator.inputs if name in inputs)
        activation = (metadata.get("dtype") or first).upper()
        types = {_GRADIENT + name: tensor.dtype for name, tensor in inputs.items() if backward}
        if self.state_dtype == "f32":
            types["final_state"] = "F32"
        outputs = {
            name: _narrow(
                _from_result(name, result),
                types.get(name) or self.operator.output_type(name, activation),
            )
            for name, result in results.items()
        }

        def excused(name: str, changed: NDArray[Any], values: _Tensor) -> bool:
            if name in self.writes.overwrites or name in self.writes.in_place:
                return True
            if self.writes.strided:
                return False
            if any(guarded[name].holds(results[out]) for out in outputs):
                return True
            # A state that was updated in place may also be returned as a copy.
            final = outputs.get("final_state") if name in _STATES else None
            if final is None or final.array.size != changed.size:
                return False
            left = _narrow(values, final.dtype).array[changed]
            return bool(left.tobytes() == final.array.reshape(-1)[changed].tobytes())

        if fault := self._fault(guarded, excused):
            return fault, {}
        return {"status": "ok", "kernel_ns": str(elapsed)}, outputs

    def _place(
        self, metadata: Mapping[str, str], inputs: Mapping[str, _Tensor], backward: bool
    ) -> tuple[dict[str, Any], dict[str, _Guarded]]:
        """Return the values of a call as the kernel's library holds them, and their guards."""
        attributes = self.operator.attributes
        given = {name: read(metadata.get(name)) for name, read in attributes.items()}
        guarded = {}
        names = [name for name in inputs if backward or name in self.parameters]
        for salt, name in enumerate(names):
            dtype, array = inputs[name]
            if name in self.operator.masks:
                dtype, array = "BOOL", array.view(np.bool_)
            layout = _layout(name, metadata)
            given[name], guarded[name] = self.library.place(_Tensor(dtype, array), salt, layout)
        return given, guarded

    def _forward(self, given: Mapping[str, Any]) -> dict[str, Any]:
        arguments = {
            name: given.get(name)
            for name, has_default in self.parameters.items()
            if name in given or not has_default
        }
        result = self.kernel(**arguments)
        results = {} if result is None else self.operator.name_outputs(result)
        for name, output in self.writes.in_place.items():
            if name not in given:
                continue
            if output in results and _address(results[output]) != _address(given[name]):
                sys.stderr.write(f"{output} is read from {name}, and not from what was returned\n")
            # A backward pass may use the buffer again.
            results[output] = self.library.copy(given[name]) if self.backward else given[name]
        return results

    def _differentiate(
        self, given: dict[str, Any], inputs: Mapping[str, _Tensor]
    ) -> dict[str, Any]:
        """Return the outputs, and the gradient of each float input."""
        floats = [
            name
            for name in self.operator.inputs
            if name in inputs and inputs[name].dtype in _NAN and name not in self.operator.constants
        ]
        if callable(self.backward):
            results = self._forward(given)
            known = given | results
            parameters = inspect.signature(self.backward).parameters.values()
            if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
                taken = [p.name for p in parameters if p.name in known or p.default is p.empty]
                known = {name: known.get(name) for name in taken}
            names = [_GRADIENT + name for name in floats]
            return results | _by_name(self.backward(**known), names, "the backward function")

        torch = sys.modules["torch"]
        changed = {*self.writes.overwrites, *self.writes.in_place}.intersection(floats)
        # Autograd forbids a change to a leaf, so such an input descends from a copy of itself.
        leaves = [(given[n].clone() if n in changed else given[n]).requires_grad_() for n in floats]
        with torch.enable_grad():
            for name in changed:
                given[name].copy_(leaves[floats.index(name)])
            results = self._forward(given)
        pairs = {n: (y, given[_GRADIENT + n]) for n, y in results.items() if _GRADIENT + n in given}
        if not pairs or any(y.shape != dy.shape for y, dy in pairs.values()):
            return results  # opdiff names the output that is missing or misshapen
        if detached := [name for name, (y, _) in pairs.items() if not y.requires_grad]:
            raise RuntimeError(
                f"autograd cannot reach the inputs from {' and '.join(detached)}: wrap the kernel "
                "in a torch.autograd.Function, or detach in the reference what has no gradient"
            )
        outputs, incoming = zip(*((y, dy.to(y)) for y, dy in pairs.values()))
        gradients = torch.autograd.grad(outputs, leaves, incoming, allow_unused=True)
        for name, leaf, gradient in zip(floats, leaves, gradients):
            results[_GRADIENT + name] = torch.zeros_like(leaf) if gradient is None else gradient
        return results

    def _fault(
        self, guarded: Mapping[str, _Guarded], excused: Callable[[str, NDArray[Any], _Tensor], bool]
    ) -> dict[str, str] | None:
        """Compare each input and its margins with what the kernel was given, bit for bit."""
        overruns, changes = self.library.allocations.overruns(), {}
        for name, placed in guarded.items():
            now, (dtype, array) = self.library.read(placed.memory), placed.tensor
            if placed.sent == now.data.cast("B"):
                continue
            bits = f"u{array.itemsize}"
            differs = now.reshape(-1).view(bits) != np.frombuffer(placed.sent, bits)
            changed = placed.elements(differs).flatten()
            placed.elements(differs)[...] = False
            hits, end = np.flatnonzero(differs) - placed.start, _span(array.shape, placed.strides)
            overruns += _overruns(f"{name} {list(array.shape)}", hits, end, placed.far)
            values = _Tensor(dtype, placed.elements(now.reshape(-1).view(array.dtype)).flatten())
            if changed.any() and not excused(name, changed, values):
                first = [int(i) for i in np.unravel_index(changed.argmax(), array.shape)]
                count = f"{np.count_nonzero(changed)} of {array.size} elements"
                changes[name] = f"changed {count} of the input {name}, first at {first}"
        message = "; ".join([*overruns, *changes.values()])
        if changes:
            names = json.dumps([*self.writes.overwrites, *changes])
            message += f"; if it may change {' and '.join(changes)}, use serve(overwrites={names})"
        return {"status": "fault", "message": message} if message else None


def _overruns(what: str, hits: NDArray[Any], end: int, far: bool = False) -> list[str]:
    """Describe stray writes, given as offsets from the first element of a tensor of this span."""
    places = {"margin before": hits < 0, "margin after": hits >= end}
    places["gaps of"] = (hits >= 0) & (hits < end)
    return [
        f"wrote {found.size} element{'s' * (found.size > 1)} in the {place} {what}"
        + f", first at flat index {found[0]}" * (not far)
        for place, where in places.items()
        if (found := hits[where]).size
    ]


def _one_line(text: str) -> str:
    # Lone surrogates, as in an undecodable file name, are not valid in the header.
    return " ".join(text.split())[:_MESSAGE_LIMIT].encode(errors="backslashreplace").decode()


# Tensor libraries

_STORAGE = {"F16": "<f2", "BF16": "<u2", "F32": "<f4", "F64": "<f8", "BOOL": "|b1"} | {
    f"{kind}{8 * size}": np.dtype(f"<{kind.lower()}{size}").str
    for kind in "IU"
    for size in (1, 2, 4, 8)
}
_DTYPE_OF = {storage: dtype for dtype, storage in _STORAGE.items() if dtype != "BF16"}
# The types that NumPy lacks, by their names in torch and ml_dtypes. They are held as their bits.
_AS_BITS = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}
_STORAGE |= {"F8_E4M3": "|u1", "F8_E5M2": "|u1"}
_ALIGNMENT = 256  # what cudaMalloc promises
_MARGIN = 16384  # bytes on each side of an input; a multiple of the alignment
# Signalling, because arithmetic leaves the bits of a quiet NaN alone: `*=` would not show.
_NAN = {"F16": 0x7D50, "BF16": 0x7FA0, "F32": 0x7FA5A5A0, "F64": 0x7FF5A5A5A5A5A5A0}


@functools.cache
def _poison(dtype: str, salt: int) -> bytes:
    """Return one element. The salt sets inputs apart, so that a copy between margins shows."""
    size = np.dtype(_STORAGE[dtype]).itemsize
    bits = _NAN.get(dtype, int("A5" * size, 16)) + salt  # as an integer, far below zero
    if dtype.startswith("F8"):
        bits = 0x7F + 0x80 * (salt % 2)  # the only two that are NaN in both types
    return bits.to_bytes(size, "little")


def _address(array: Any) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else np.asarray(array).ctypes.data)


class _Layout(NamedTuple):
    strides: Sequence[int]  # in elements, as is the offset
    offset: int = 0
    far: bool = False  # the gaps along the axis of the largest stride are too wide to fill


def _layout(name: str, metadata: Mapping[str, str]) -> _Layout | None:
    if not (strides := metadata.get(name + ".strides")):
        return None
    offset, far = int(metadata[name + ".offset"]), metadata.get(name + ".far") == "1"
    return _Layout([int(stride) for stride in strides.split(",")], offset, far)


def _span(shape: Sequence[int], strides: Sequence[int]) -> int:
    return all(shape) * (1 + sum((size - 1) * stride for size, stride in zip(shape, strides)))


class _Guarded(NamedTuple):
    """An input amid poison. That is one block, or one for each entry along a far axis."""

    tensor: _Tensor
    sent: bytearray  # the blocks, end to end
    start: int  # where the first element is in those, and the strides there
    strides: Sequence[int]
    far: bool
    memory: Any  # the kernel's copy, with a row of bytes for each block

    def elements(self, blocks: NDArray[Any]) -> NDArray[Any]:
        steps = [stride * blocks.itemsize for stride in self.strides]
        shape = self.tensor.array.shape
        return np.ndarray(shape, blocks.dtype, blocks, self.start * blocks.itemsize, steps)

    def holds(self, result: object) -> bool:
        return 0 <= _address(result) - _address(self.memory) < len(self.sent)


class _Library:
    """What NumPy and torch do alike."""

    allocations: _Allocations
    on_host = True

    def place(
        self, tensor: _Tensor, salt: int, layout: _Layout | None = None
    ) -> tuple[object, _Guarded]:
        shape, size = tensor.array.shape, tensor.array.itemsize
        strides, offset, far = layout or _Layout(_dense(shape))
        margin, blocks, apart, packed = _MARGIN // size, 1, 0, list(strides)
        if far:
            axis = strides.index(max(strides))
            margin, blocks, apart, packed[axis] = _ALIGNMENT // size, shape[axis], strides[axis], 0
        # A kernel that takes an expanded tensor for a dense one stays within the block.
        length = max(_span(shape, packed), tensor.array.size // blocks) + offset + 2 * margin
        if far:
            packed[axis] = length
        sent = bytearray(_poison(tensor.dtype, salt)) * (blocks * length)
        flat = self._reserve(((blocks - 1) * apart + length) * size, size if far else 0)
        memory = self._view(flat, "U8", (blocks, length * size), (apart * size or 1, 1), 0)
        guarded = _Guarded(tensor, sent, margin + offset, packed, far, memory)
        guarded.elements(np.frombuffer(sent, f"u{size}"))[...] = tensor.array.view(f"u{size}")
        self._write(memory, np.frombuffer(sent, np.uint8).reshape(blocks, -1))
        return self._view(flat, tensor.dtype, shape, strides, margin + offset), guarded

    def _reserve(self, count: int, far_size: int) -> Any:
        """Return aligned bytes. If they are for a far tensor, `far_size` is its elements'."""
        try:
            if far_size and self.on_host:
                return self._wrap(_untouched(count, far_size << 31))
            flat = self._empty(count + _ALIGNMENT)
        except (OSError, RuntimeError) as error:
            if not far_size:
                raise
            raise Unsupported(f"there is no room for {count / 1e9:.1f} GB: {error}") from error
        return flat[-_address(flat) % _ALIGNMENT :][:count]

    def _empty(self, count: int) -> Any:
        return np.empty(count, np.uint8)

    def _wrap(self, flat: NDArray[np.uint8]) -> Any:
        return flat

    def _view(
        self, flat: Any, dtype: str, shape: Sequence[int], strides: Sequence[int], start: int
    ) -> Any:
        kind = np.dtype(_STORAGE[dtype])
        if dtype in _AS_BITS:
            kind = np.dtype(getattr(importlib.import_module("ml_dtypes"), _AS_BITS[dtype]))
        steps = [stride * kind.itemsize for stride in strides]
        return np.ndarray(shape, kind, flat, start * kind.itemsize, steps)

    def _write(self, memory: Any, blocks: NDArray[np.uint8]) -> None:
        memory[...] = blocks

    def read(self, memory: Any) -> NDArray[np.uint8]:
        return np.ascontiguousarray(memory)

    def copy(self, array: Any) -> Any:
        return array.copy()

    def synchronize(self) -> None:
        pass

    def reach(self) -> str:
        """Return the most bytes that one input may span, if there is a limit."""
        return "" if os.name == "posix" else "0"


def _dense(shape: Sequence[int]) -> list[int]:
    return [math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape))]


def _untouched(count: int, before: int) -> NDArray[np.uint8]:
    """Return zeros that take memory only where they are used. A wrapped offset lands `before`."""
    unreserved = getattr(mmap, "MAP_NORESERVE", 0x4000 * (sys.platform == "linux"))
    pages = mmap.mmap(-1, before + count, flags=mmap.MAP_PRIVATE | unreserved)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with contextlib.suppress(OSError):  # a system without huge pages
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, np.uint8, count, before)


class _NumPy(_Library):
    def __init__(self) -> None:
        self.allocations = _Allocations(self, [(np, name) for name in _MAKERS if hasattr(np, name)])

    def place(
        self, tensor: _Tensor, salt: int, layout: _Layout | None = None
    ) -> tuple[object, _Guarded]:
        if tensor.dtype == "BF16":
            tensor = _Tensor("F32", (tensor.array.astype(np.uint32) << 16).view(np.float32))
        return super().place(tensor, salt, layout)

    def rehouse(self, made: Any, unwritten: bool) -> tuple[Any, Any, bytes] | None:
        """Return a new array's stand-in, the bytes with its margins, and their poison."""
        dtype = _DTYPE_OF.get(made.dtype.str) if type(made) is np.ndarray else None
        if dtype is None or dtype == "BOOL" or not 0 < made.nbytes <= _MOST_GUARDED:
            return None
        poison, flat = _poison(dtype, _OWN), self._reserve(made.nbytes + 2 * _MARGIN, 0)
        flat.view(f"u{made.itemsize}")[:] = int.from_bytes(poison, "little")
        array = np.ndarray(made.shape, made.dtype, flat, _MARGIN, made.strides)
        if not unwritten:
            array[...] = made
        return array, flat, poison


class _Torch(_Library):
    def __init__(self, device: object) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.device = self.torch.empty(0, device=device).device
        self.backend: Any = getattr(self.torch, self.device.type, None)
        self.on_host = self.device.type == "cpu"
        self.names = {self._type(name): name for name in (*_NAN, "I8", "U8", "I32", "I64")}
        makers = [(o, n) for o in (self.torch, self.torch.Tensor) for n in _MAKERS if hasattr(o, n)]
        # Other back ends keep more than an address in a storage, so it cannot be sliced.
        self.allocations = _Allocations(self, makers * (self.device.type in ("cpu", "cuda")))

    def _type(self, dtype: str) -> Any:
        return getattr(self.torch, _AS_BITS.get(dtype, np.dtype(_STORAGE[dtype]).name))

    def _empty(self, count: int) -> Any:
        return self.torch.empty(count, dtype=self.torch.uint8, device=self.device)

    def _wrap(self, flat: NDArray[np.uint8]) -> Any:
        return self.torch.from_numpy(flat)

    def _view(
        self, flat: Any, dtype: str, shape: Sequence[int], strides: Sequence[int], start: int
    ) -> Any:
        typed = flat.view(self._type(dtype))
        # Detached, so that autograd and torch.compile do not treat it as a view.
        return typed.as_strided(shape, strides, typed.storage_offset() + start).detach()

    def _write(self, memory: Any, blocks: NDArray[np.uint8]) -> None:
        memory.detach().copy_(self.torch.from_numpy(blocks))

    def read(self, memory: Any) -> NDArray[np.uint8]:
        return np.ascontiguousarray(memory.cpu().numpy())

    def copy(self, array: Any) -> Any:
        return array.clone()

    def synchronize(self) -> None:
        if self.device.type == "mps":
            self.backend.synchronize()
        elif hasattr(self.backend, "synchronize"):
            self.backend.synchronize(self.device)

    def reach(self) -> str:
        if self.on_host:
            return super().reach()
        free = getattr(self.backend, "mem_get_info", lambda _: [0])(self.device)[0]
        return str(free // 2)

    def rehouse(self, made: Any, unwritten: bool) -> tuple[Any, Any, bytes] | None:
        """Return a new tensor's stand-in, the bytes with its margins, and their poison."""
        torch = self.torch
        if type(made) is not torch.Tensor or made.device != self.device or made.requires_grad:
            return None
        if made.dtype not in self.names or made.layout is not torch.strided:
            return None
        if not self.on_host and torch.cuda.is_current_stream_capturing():
            return None
        count = _span(made.shape, made.stride()) * made.element_size()
        if not 0 < count <= _MOST_GUARDED:
            return None
        poison, flat = _poison(self.names[made.dtype], _OWN), self._reserve(count + 2 * _MARGIN, 0)
        whole = flat.view(getattr(torch, f"int{8 * len(poison)}"))
        whole.fill_(int.from_bytes(poison, "little", signed=True))
        # Its storage starts where it does, as that of a fresh tensor always does.
        storage = flat.untyped_storage()[flat.storage_offset() + _MARGIN :][:count]
        tensor = made.new_empty(0).set_(storage, 0, made.shape, made.stride())
        if not unwritten:
            tensor.copy_(made)
        self.synchronize()  # or the poison could land after a kernel on another stream
        return tensor, flat, poison


_MAKERS = _split(
    "empty, empty_like, empty_strided, new_empty, new_empty_strided, zeros, zeros_like, new_zeros"
)
_MOST_GUARDED = 1 << 27  # bytes; an autotuner's buffer for flushing the cache is larger
_OWN = 31  # the salt of their poison


class _Allocations:
    """Gives margins to the tensors that a kernel makes, and poison to those that it must fill."""

    def __init__(self, library: _NumPy | _Torch, makers: Sequence[tuple[Any, str]]) -> None:
        self.library, self.made = library, list[tuple[str, Any, Any, bytes]]()
        self.patches = [(o, n, vars(o).get(n), self._guard(getattr(o, n), n)) for o, n in makers]
        self.watching = False

    def _guard(self, make: Callable[..., Any], name: str) -> Callable[..., Any]:
        library: Any = self.library
        compiler = getattr(getattr(library, "torch", None), "compiler", None)
        compiling = getattr(compiler, "is_compiling", bool)

        def guarded(*args: object, **kwargs: object) -> Any:
            made = make(*args, **kwargs)
            if compiling() or not self.watching or kwargs.keys() & {"out", "pin_memory"}:
                return made
            caller = sys._getframe(1)
            if caller.f_globals.get("__name__", "").partition(".")[0] in _UNWATCHED:
                return made
            rehoused = len(self.made) < 64 and library.rehouse(made, "empty" in name)
            if not rehoused:
                return made
            place = f"{Path(caller.f_code.co_filename).name}:{caller.f_lineno}"
            self.made.append((f"the tensor from {name}() at {place}, of shape", *rehoused))
            return rehoused[0]

        return guarded

    @contextlib.contextmanager
    def guarded(self, wanted: bool) -> Iterator[None]:
        # Numba compiles only NumPy's own functions.
        jitted = isinstance(self.library, _NumPy) and "numba" in sys.modules
        self.made, self.watching = [], wanted and not jitted
        patches = self.patches * self.watching
        for owner, name, _, guard in patches:
            setattr(owner, name, guard)
        try:
            yield
        finally:
            self.watching = False
            for owner, name, own, _ in patches:
                delattr(owner, name) if own is None else setattr(owner, name, own)

    def stood_in_the_way(self, error: Exception) -> bool:
        """Give up for good if the kernel resizes what it makes, which margins rule out."""
        resized = bool(self.made) and "resiz" in str(error)
        if resized:
            self.made, self.patches = [], []
        return resized

    def overruns(self) -> list[str]:
        found, made, self.made = [], self.made, []
        for what, tensor, flat, poison in made:
            size, sides = len(poison), (flat[:_MARGIN], flat[-_MARGIN:])
            before, after = (self.library.read(side).view(f"u{size}") for side in sides)
            end, bits = (len(flat) - 2 * _MARGIN) // size, int.from_bytes(poison, "little")
            hits = np.flatnonzero(before != bits) - len(before), np.flatnonzero(after != bits) + end
            found += _overruns(f"{what} {list(tensor.shape)}", np.concatenate(hits), end)
        return found


_UNWATCHED = {"torch", "numpy", "scipy", "triton", "jax", __name__}  # they make their own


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
        for narrow, spelling in _AS_BITS.items():
            if str(result.dtype) == "torch." + spelling:
                bits = result.view(torch.int16 if narrow == "BF16" else torch.uint8)
                return _Tensor(narrow, bits.numpy().view(_STORAGE[narrow]))
        result = result.numpy()
    array = np.asarray(result)
    for narrow, spelling in _AS_BITS.items():
        if array.dtype.name == spelling:
            return _Tensor(narrow, array.view(_STORAGE[narrow]))
    if array.dtype.type in (np.bool_, np.int16):
        array = array.astype(np.uint8 if array.dtype.type is np.bool_ else np.int32)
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
    if tensor.dtype == dtype or tensor.dtype not in ("F32", "F64") or dtype not in _NAN:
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


class _Wire:
    """The frames to and from opdiff. As a context, it ends quietly when opdiff has gone."""

    def __enter__(self) -> _Wire:
        self.requests, self.replies = _claim_standard_streams()
        faulthandler.enable(2)
        return self

    def __iter__(self) -> Iterator[bytes]:
        return iter(lambda: _read_frame(self.requests), None)

    def send(self, metadata: Mapping[str, str], tensors: Mapping[str, _Tensor]) -> None:
        _flush_logs()
        _write_frame(self.replies, metadata, tensors)

    def __exit__(self, kind: object, *_: object) -> bool:
        self.requests.close()
        os.close(self.replies)
        if kind is KeyboardInterrupt:
            sys.exit(130)
        return kind is BrokenPipeError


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


def _decode(body: bytes) -> _Contents:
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
