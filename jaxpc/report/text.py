"""Names from users' files, made safe to show."""


def printable(text: object, limit: int | None = None) -> str:
    """With control characters and undecodable bytes replaced, and cut to `limit` characters."""
    clean = "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in str(text))
    return clean if limit is None or len(clean) <= limit else clean[: limit - 1] + "…"
