"""The Python blocks of the README and the manual run as they stand, and their links lead somewhere."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.support import ROOT, TARGET, cpu_only, missing, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NEEDS_CUDA = re.compile(r"""import cupy|from cupy|target=["']cuda["']""")


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


class Docs(unittest.TestCase):
    def test_python_blocks_run(self):
        """A page's blocks make one script. A page with a block that needs CUDA runs whole in the CUDA pass."""
        for page in PAGES:
            blocks = blocks_of(page)
            first_cuda = next((at for at, block in enumerate(blocks) if NEEDS_CUDA.search(block)), None)
            if TARGET == "cpu":
                blocks = blocks[:first_cuda]
            elif first_cuda is None:
                continue
            with self.subTest(page=page.name), tempfile.TemporaryDirectory() as folder:
                script, source = Path(folder, "page.py"), "\n".join(blocks)
                if absent := missing(*re.findall(r"^(?:import|from) (\w+)", source, re.MULTILINE)):
                    self.skipTest("needs " + ", ".join(absent))
                script.write_text(source)
                run_python("-c", f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')")

    @cpu_only
    def test_the_readme_runs_at_the_prompt(self):
        """Before Python 3.13 the prompt keeps no source. It goes on after an error, so its status tells nothing."""
        typed = "\n".join(block for block in blocks_of(PAGES[0]) if not NEEDS_CUDA.search(block))
        done = subprocess.run([sys.executable, "-q", "-i"], input=typed, cwd=ROOT, capture_output=True, text=True)
        self.assertEqual(re.sub(r">>>|\.\.\.|\s", "", done.stderr), "", done.stderr)
        self.assertRegex(done.stdout, "fold")

    @cpu_only
    def test_links_lead_to_files(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
            for link in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose):
                self.assertTrue((page.parent / link).exists(), f"{page.name} links to {link}")

    @cpu_only
    def test_the_readme_lists_every_page(self):
        readme = PAGES[0].read_text()
        self.assertEqual([page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme], [])
