"""`python -m gxjax`."""

import sys

from gxjax.cli import main

sys.exit(main())
