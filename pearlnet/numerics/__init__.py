"""Number types and the compiler switch: how one rule source runs in every arithmetic."""

import time

IMPORTED_AT = time.time()  #: every module with a kernel or a rule is read after this
