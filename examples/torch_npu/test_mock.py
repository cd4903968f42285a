"""Checks the adapter's wiring against a mock. That says nothing of torch_npu itself."""

import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from opdiff_testing import check

HERE = Path(__file__).resolve().parent


def check_rule(*arguments, **environment):
    path = os.pathsep.join([str(HERE / "mock"), str(HERE.parents[1] / "python")])
    environment |= {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as out, mock.patch.dict(os.environ, environment):
        kernel = [HERE / "serve_torch_npu.py", *arguments, "--device", "cpu"]
        return check(kernel, cases=50, where="len<=70,seqs<=4,hv<=4", out=out)


class Mock(unittest.TestCase):
    def test_chunked(self):
        self.assertEqual(check_rule("chunked")["op"], "gated_delta_rule")

    def test_recurrent(self):
        self.assertEqual(check_rule("recurrent")["op"], "recurrent_gated_delta_rule")

    def test_recurrent_with_a_leading_zero(self):
        result = check_rule("recurrent", "--leading-zero", MOCK_LEADING_ZERO="1")
        self.assertEqual(result["op"], "recurrent_gated_delta_rule")
