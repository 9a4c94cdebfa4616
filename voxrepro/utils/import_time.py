"""The time at which this process began to import a stage. A file that is newer may have been imported as it was."""

import time

IMPORT_TIME_NS = time.time_ns()
