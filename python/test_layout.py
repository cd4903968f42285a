"""Tests of the layout conversions. They need NumPy, and also use torch where it is installed."""

import importlib
import importlib.util
import inspect
import itertools
import unittest
from unittest import mock

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from opdiff_adapter import Unsupported
from opdiff_layout import layout
from starter_gated_delta_rule import kernel as reference

LIBRARIES = [np.array]
if importlib.util.find_spec("torch"):
    LIBRARIES.append(importlib.import_module("torch").tensor)


def case(lengths=(2, 0, 3, 2, 2, 1), dtype=np.float64):
    """Return inputs in which no two sizes are equal, so that a mix-up of axes shows."""
    random, tokens = np.random.default_rng(1), sum(lengths)
    shapes = {
        "query": (tokens, 2, 5),
        "key": (tokens, 2, 5),
        "value": (tokens, 6, 4),
        "beta": (tokens, 6),
        "g": (tokens, 6),
        "initial_state": (len(lengths), 6, 4, 5),
    }
    inputs = {name: random.uniform(-0.5, 0.5, s).astype(dtype) for name, s in shapes.items()}
    return inputs | {"actual_seq_lengths": np.array(lengths, np.int32)}


def foreign(convert, sequences, state, heads, gates):
    """Return a kernel that has these conventions and the scale 1/sqrt(dk)."""

    def sequence(q, k, v, beta, g, states):
        out, states, hv, hqk = np.empty_like(v), states.copy(), v.shape[1], k.shape[1]
        for t, h in itertools.product(range(len(v)), range(hv)):
            shared = {"grouped": h * hqk // hv, "tiled": h % hqk, "repeated": h}[heads]
            s = states[h].T if state == "kv" else states[h]
            s *= g[t, h] if gates == "linear" else np.exp(g[t, h])
            s += beta[t, h] * np.outer(v[t, h] - s @ k[t, shared], k[t, shared])
            out[t, h] = s @ q[t, shared] / 5**0.5
        return out, states

    def arrays(*tensors):
        assert all(type(x) is type(convert([])) for x in tensors)
        assert all(np.asarray(x).flags.c_contiguous for x in tensors)
        return [np.asarray(x) for x in tensors]

    def batch(query, key, value, beta, g, initial_state):
        assert len(query) <= 2
        results = map(sequence, *arrays(query, key, value, beta, g, initial_state))
        return [convert(np.stack(parts)) for parts in zip(*results)]

    def packed(query, key, value, beta, g, initial_state, cu_seqlens):
        *tokens, initial, offsets = arrays(query, key, value, beta, g, initial_state, cu_seqlens)
        assert (offsets[0], offsets[-1], offsets.dtype) == (0, 10, np.int32)
        pieces = [np.split(x[0] if sequences == "row" else x, offsets[1:-1]) for x in tokens]
        outs, states = zip(*map(sequence, *pieces, initial))
        return convert(np.concatenate(outs).reshape(value.shape)), convert(np.stack(states))

    return batch if sequences == "batch" else packed


class Conversions(unittest.TestCase):
    def test_every_combination_gives_the_reference(self):
        want = reference(**case(), scale=0.3)
        for convert, sequences, state, heads, gates in itertools.product(
            LIBRARIES,
            ("packed", "row", "batch"),
            ("vk", "kv"),
            ("grouped", "repeated", "tiled"),
            ("log", "linear"),
        ):
            options = {"sequences": sequences, "state": state, "heads": heads, "gates": gates}
            with self.subTest(convert, **options):
                convert_layout = layout(**options, scale="1/sqrt(dk)", max_batch=2)
                inputs = {name: convert(x) for name, x in case().items()}
                got = convert_layout(foreign(convert, **options))(**inputs, scale=0.3)
                assert_allclose(np.asarray(got[0]), want[0], atol=1e-12)
                assert_allclose(np.asarray(got[1]), want[1], atol=1e-12)
                for name, x in case().items():
                    assert_array_equal(np.asarray(inputs[name]), x)

    def test_an_input_that_needs_no_copy_keeps_its_margins(self):
        inputs = case([3, 3])

        def kernel(value, initial_state):
            self.assertTrue(np.shares_memory(value, inputs["value"]))
            self.assertTrue(np.shares_memory(initial_state, inputs["initial_state"]))
            return {"out": value, "final_state": initial_state}

        for sequences in ("packed", "row", "batch"):
            out, _ = layout(sequences=sequences)(kernel)(**inputs, scale=1.0)
            assert_array_equal(out, inputs["value"])

    def test_a_kernel_may_reuse_its_output(self):
        buffer = np.empty((1, 6, 4, 5))

        def kernel(value, initial_state):
            buffer[:] = initial_state
            return value, buffer

        _, state = layout(sequences="batch")(kernel)(**case([1, 2]), scale=1.0)
        assert_array_equal(state, case([1, 2])["initial_state"])

    def test_absent_inputs_are_none_or_the_default(self):
        def kernel(value, initial_state, g, beta="default"):
            self.assertEqual((g, beta), (None, "default"))
            return value, initial_state

        inputs = case() | {"g": None, "beta": None}
        layout(sequences="batch", heads="tiled", gates="linear")(kernel)(**inputs, scale=1.0)

    def test_serve_sees_only_the_features_that_the_kernel_can_receive(self):
        names = inspect.signature(layout()(lambda l2norm, cu_seqlens: (l2norm, cu_seqlens)))
        want = {"l2norm", "query", "key", "value", "actual_seq_lengths", "scale"}
        self.assertEqual(set(names.parameters), want)

    def test_a_wrong_shape_or_type_is_not_repaired(self):
        def returning(change):
            def kernel(value, initial_state):
                return value, change(initial_state)

            return layout(sequences="batch", heads="tiled")(kernel)(**case([2]), scale=1.0)

        self.assertEqual(returning(lambda s: s.astype(np.float16))[1].dtype, np.float16)
        for change in (lambda s: s[0], lambda s: s.repeat(2, 1), lambda _: None):
            with self.assertRaisesRegex(ValueError, r"final_state is .*, want \[1, 6, 4, 5\]"):
                returning(change)

    @mock.patch("sys.stderr")
    def test_a_fixed_scale_and_f16(self, log):
        def out(element, scale):
            def kernel(value, initial_state):
                return np.full_like(value, element), initial_state

            return layout(scale=1)(kernel)(**case(dtype=np.float16), scale=scale)[0]

        self.assertEqual(out(1e-6, 1.0).dtype, np.float16)
        log.write.assert_not_called()
        assert_array_equal(out(3, 0.3), 3 * 0.3)
        self.assertIn("precision", log.write.call_args.args[0])
        assert_array_equal(out(np.inf, 2.0), np.inf)
        for element, scale in ((1e-6, 2.0), (np.inf, 0.5)):
            with self.assertRaises(Unsupported):
                out(element, scale)

    def test_mistakes_are_refused_at_once(self):
        for options in ({"state": "vv"}, {"scale": "fixed"}, {"scale": 0}, {"max_batch": 0}):
            with self.assertRaisesRegex(ValueError, next(iter(options))):
                layout(**options)
        for kernel in (lambda cu_seqlens: cu_seqlens, lambda scale: scale, lambda **all_: all_):
            with self.assertRaises(TypeError):
                layout(sequences="batch", scale=1)(kernel)
