"""torch_glow's interface on top of Braid. docs/torch-glow.md lists the differences."""

from torch_glow.glow_only import *  # noqa: F403
from torch_glow.graphs import *  # noqa: F403
from torch_glow.settings import *  # noqa: F403
from torch_glow.spec import *  # noqa: F403
from torch_glow.to_glow import *  # noqa: F403
