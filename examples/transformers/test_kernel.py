"""Checks transformers' functions with the opdiff binary named by $OPDIFF."""

import tempfile
import unittest
from pathlib import Path

from opdiff_testing import CheckFailed, check


def check_rule(*arguments):
    with tempfile.TemporaryDirectory() as out:
        return check([Path(__file__).with_name("kernel.py"), *arguments], cases=1000, out=out)


class Transformers(unittest.TestCase):
    def test_chunked_passes(self):
        self.assertEqual(check_rule("chunked")["refused"], 0)

    def test_recurrent_passes_even_with_infinite_gates(self):
        self.assertEqual(check_rule("recurrent", "--features", "g_inf")["refused"], 0)

    def test_chunked_fails_on_one_infinite_gate(self):
        with self.assertRaises(CheckFailed) as failure:
            check_rule("chunked", "--features", "g_inf")
        (finding,) = failure.exception.result["findings"]
        self.assertEqual(finding["kind"], "nonfinite")
        self.assertEqual(finding["shape"], {"seq_lens": [1], "hqk": 1, "hv": 1, "dk": 1, "dv": 1})
        self.assertEqual(finding["case"]["values"], {"gates": "resets"})
