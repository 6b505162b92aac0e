"""Fixed-length names for what callers send, which may be of any length and hold any character."""

import hashlib
import json

from triggers.kinds import Claims


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def caller_digest(claims: Claims | None) -> str:
    """All unverified holders of a trigger's key are one caller."""
    return digest(claims["iss"], claims["sub"]) if claims else digest()
