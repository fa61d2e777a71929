"""Accepting a known finding, by a comment on one of its lines: `gpusim: ignore race, undefined-value`."""

import re
from collections.abc import Collection

from gpusim.diagnostics import Finding

_COMMENT = re.compile(r"(?:#|//|/\*).*?\bgpusim:\s*ignore\b[\s\[(=:]*([a-z-]+(?:\s*,\s*[a-z-]+)*)?")


def is_accepted(finding: Finding, ignored_kinds: Collection[str] = ()) -> bool:
    """A comment that names no kind accepts any. A fault has stopped its launch, so nothing accepts that."""
    if finding.level == "fault":
        return False
    comments = filter(None, (_COMMENT.search(place.text) for place in finding.places))
    return finding.kind in ignored_kinds or any(
        not comment[1] or finding.kind in re.split(r"\s*,\s*", comment[1]) for comment in comments
    )
