import subprocess
import sys


def test_the_classes_of_every_release_remain_at_the_paths_that_tfx_stored():
    # Only a new process can import TensorFlow with the Keras 2 that TensorFlow Privacy needs.
    code = "from tests.releases.interface import broken; print(broken('tfx'))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1:] == ["[]"], done.stdout + done.stderr
