"""Runs cells in this interpreter, for Python 3.8 and later."""

import os
import sys

folder = os.path.dirname(__file__)
sys.path.insert(0, folder)
from sublet_cells import driver  # noqa: E402

sys.path[:] = [entry for entry in sys.path if entry != folder]
driver.serve()
