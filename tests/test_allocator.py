import os
import platform
import subprocess
import sys

import pytest
import scenes

FAULTS_AFTER_A_CALL = """
import resource, sys, geochange
geochange.detect(*sys.argv[1:])
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(200):
    bytearray(b"x") * 1_000_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left as they are")
def test_the_library_reuses_freed_memory_in_the_environment_that_dask_leaves(tmp_path):
    command = [sys.executable, "-c", FAULTS_AFTER_A_CALL, *scenes.write_pair(tmp_path, *scenes.optical()[:2])]
    faults = subprocess.check_output(command, env=os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"})
    assert int(faults) < 2000  # clearing each array's pages anew would take 49,000
