import hashlib
import re
from collections.abc import Iterable

MAX_NAME_LENGTH = 64
DIGEST_LENGTH = 8


def tool_aliases(
    public_names: Iterable[str], provider: str = "", max_length: int = MAX_NAME_LENGTH
) -> dict[str, str]:
    """Map each public name to itself or, where the provider would refuse it, to an alias.

    An alias comes from its own name alone, so it stays the same as other tools come and go.
    """
    names = sorted(set(public_names))
    chosen = {name: name for name in names if _legal_name(name, provider)[:max_length] == name}
    taken = set(chosen)
    for name in names:
        seed = name
        while name not in chosen:
            seed = hashlib.sha256(seed.encode(errors="replace")).hexdigest()
            stem = _legal_name(name, provider)[: max_length - DIGEST_LENGTH - 1]
            if (alias := f"{stem}_{seed[:DIGEST_LENGTH]}") not in taken:
                chosen[name] = alias
                taken.add(alias)
    return chosen


def _legal_name(name: str, provider: str) -> str:
    name = re.sub(r"[^a-zA-Z0-9_-]+", "_", name) or "_"
    if provider == "google" and not re.match(r"[a-zA-Z_]", name):
        name = f"_{name}"
    return name
