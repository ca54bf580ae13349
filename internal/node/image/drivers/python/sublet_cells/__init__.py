"""Every context pays for what is imported at its start, so most modules here are imported at their first use."""

import os

# Importing typing takes longer than all the rest.
TYPE_CHECKING = False

FOLDER = os.path.dirname(os.path.dirname(__file__))
CELL_PREFIX = "<cell "
# The most values of a table or a chart that are given as data.
MAX_VALUES = 250_000
