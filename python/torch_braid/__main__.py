"""`python -m torch_braid` is the `braid` command."""

import sys

from torch_braid.cli.main import main

sys.exit(main())
