"""Words that several products share."""

CAVEAT = (
    "The map shows where the ground surface changed more than its history explains. "
    "Use it to decide where to look first. It has not been verified on the ground. "
    'Grey means "cannot tell", never "undamaged".'
)


def printable(text: str) -> str:
    """Without control characters and undecodable bytes, which XML and UTF-8 cannot hold."""
    return "".join(c if c.isprintable() else " " for c in text)
