import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from scipy import stats
import bayescount.arrays.interpolation
from bayescount.arrays import numeric
from bayescount.families import get_family
from bayescount.families.base import Predictors

y = np.arange(4.0)
eta = Predictors(main=np.full(4, np.log(2)), dispersion=np.zeros(4))  # Poisson at theta = 1
actual = get_family("compoisson").logpmf(numeric, y, eta)
np.testing.assert_allclose(actual, stats.poisson.logpmf(y, 2))
"""


def test_compoisson_runs_without_writable_cache_directory(tmp_path):
    (regular_file := tmp_path / "file").touch()  # not even root can create a directory under it
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(regular_file / "cache"),
    }
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
