"""Settings, one module a topic. Each has a working default and is changed by the environment."""

from pinkfish.settings.api import *  # noqa: F403
from pinkfish.settings.application import *  # noqa: F403
from pinkfish.settings.deployment import *  # noqa: F403
from pinkfish.settings.integrations import *  # noqa: F403
from pinkfish.settings.sign_in import *  # noqa: F403
