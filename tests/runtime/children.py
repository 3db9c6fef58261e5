"""Runs scripts in new processes that share a folder and a cache."""

import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
import uuid
from pathlib import Path

from tests.support import TARGET

HEADER = f"""\
import os, sys
import numpy as np
from gufunc import guvectorize
TARGET, VV = {TARGET!r}, ["void(float64[:], float64[:])"]
def total(row, res):
    res[0] = row.sum()
"""


class Children(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = self.folder / "cache"

    def child(self, body, status=0, **variables):
        """What the script prints."""
        script = self.folder / f"script-{uuid.uuid4().hex}.py"
        script.write_text(HEADER + textwrap.dedent(body))
        search = os.pathsep.join(map(os.path.abspath, sys.path))
        environment = {**os.environ, "PYTHONPATH": search, "GUFUNC_CACHE_DIR": str(self.cache), **variables}
        done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=300)
        self.assertEqual(done.returncode, status, done.stderr[-2000:])
        return done.stdout
