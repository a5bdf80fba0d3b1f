import subprocess
import sys

import ntkvar


def test_every_export_exists():
    assert [getattr(ntkvar, name).__name__ for name in ntkvar.__all__] == ntkvar.__all__


def test_evaluate_predictions_comes_without_torch():
    code = "import sys; from ntkvar import evaluate_predictions; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
