"""Checks transformers' functions with the opdiff binary named by $OPDIFF."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def check(*arguments):
    kernel = [sys.executable, str(Path(__file__).with_name("kernel.py")), *arguments]
    with tempfile.TemporaryDirectory() as out:
        flags = ["--cases", "1000", "--fail-fast", "--out", out, "--json", "-"]
        command = [os.environ["OPDIFF"], "check", *flags, "--", *kernel]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    return done.returncode, json.loads(done.stdout)


class Transformers(unittest.TestCase):
    def assert_passes(self, *arguments):
        status, result = check(*arguments)
        self.assertEqual((status, result["verdict"], result["cases"]), (0, "pass", 1000))

    def test_chunked_passes(self):
        self.assert_passes("chunked")

    def test_recurrent_passes_even_with_infinite_gates(self):
        self.assert_passes("recurrent", "--features", "g_inf")

    def test_chunked_fails_on_one_infinite_gate(self):
        status, result = check("chunked", "--features", "g_inf")
        self.assertEqual(status, 1)
        (finding,) = result["findings"]
        self.assertEqual(finding["kind"], "nonfinite")
        self.assertEqual(finding["shape"], {"seq_lens": [1], "hqk": 1, "hv": 1, "dk": 1, "dv": 1})
        self.assertEqual(finding["case"]["values"], {"gates": "resets"})
