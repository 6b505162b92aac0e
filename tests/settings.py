import atexit
import gc
import os
import shutil
import socket
import tempfile

gc.set_threshold(100_000)  # at the default of 700, a tenth of the time goes to finding cycles


_data_dir = tempfile.mkdtemp(prefix="pinkfish-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
os.environ["PINKFISH_DATA_DIR"] = _data_dir
# A port of our own that takes no connections, so that no test can reach Slack or Microsoft.
_closed_port = socket.socket()
_closed_port.bind(("127.0.0.1", 0))
atexit.register(_closed_port.close)
for _name in ("SLACK_API_URL", "TEAMS_LOGIN_URL", "TEAMS_KEYS_URL", "TEAMS_SERVICE_URLS"):
    os.environ[f"PINKFISH_{_name}"] = f"http://127.0.0.1:{_closed_port.getsockname()[1]}/api/"

from pinkfish.settings import *  # noqa: E402, F403
from pinkfish.settings import CACHES, DATABASES, REDIS_URL  # noqa: E402

PINKFISH_OUTBOUND_ALLOW = ["127.0.0.1"]
PINKFISH_FETCH_ALLOW = ["127.0.0.1"]
PINKFISH_RETRIEVAL_MODEL = "off"
PINKFISH_APPROVAL_WAIT_SECONDS = 0
LOGGING_CONFIG = None
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Look static files up on demand, rather than scanning them for every test's client.
WHITENOISE_AUTOREFRESH = True

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, so that threads meet the same locking as in production.
    DATABASES["default"]["TEST"] = {"NAME": f"{_data_dir}/test.sqlite3"}
    # Tests repeat one another's statements, and roll back through savepoints.
    DATABASES["default"]["OPTIONS"]["cached_statements"] = 5_000
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA temp_store=MEMORY"

if REDIS_URL:
    # Parallel test processes share the Redis server, so each takes a database of its own there.
    _number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    CELERY_BROKER_URL = CACHES["default"]["LOCATION"] = f"{REDIS_URL.rpartition('/')[0]}/{_number}"
