"""Characters that come with code pasted from a web page, a slide or a PDF, and that the compiler cannot read."""

import re
import unicodedata
from dataclasses import replace

from gpusim.diagnostics import Finding, Label

_COMMENTS_AND_STRINGS = re.compile(r'//.*|/\*.*?(?:\*/|$)|"(?:\\.|[^"\\])*"')
_ABOUT_A_CHARACTER = re.compile(
    r"unrecognized token|stray |extended character|not valid in an identifier|multibyte|non-ASCII|universal character",
    re.IGNORECASE,
)
_LOOKALIKES = {
    **dict.fromkeys("\u201c\u201d\u201e", '"'),
    **dict.fromkeys("\u2018\u2019\u2032", "'"),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u00d7\u2217", "*"),
    "\u2264": "<=",
    "\u2265": ">=",
    "\u2260": "!=",
}


def with_character_named(error: Finding) -> Finding:
    """A compile error, reworded if a character outside ASCII is its cause."""
    if not error.labels:
        return error
    place = error.labels[-1].place
    code = _COMMENTS_AND_STRINGS.sub(lambda found: " " * len(found[0]), place.text)
    foreign = [(column, character) for column, character in enumerate(code, 1) if not character.isascii()]
    # Letters are allowed in some names, so they are blamed only if the compiler speaks of a character.
    suspects = [pair for pair in foreign if not pair[1].isalnum()]
    suspects = suspects or (foreign if _ABOUT_A_CHARACTER.search(error.message) else [])
    if not suspects:
        return error
    column, character = suspects[0]
    name = f"U+{ord(character):04X} ({unicodedata.name(character, 'unnamed').lower()})"
    plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if not character.isprintable():
        message, help = f"there is an invisible character here, {name}", "delete it, or type the line again"
    else:
        message = f"the compiler cannot read `{character}`, {name}, which is not ASCII"
        help = f"type `{plain}` in its place" if plain.isascii() else "use only ASCII outside comments and strings"
    label = Label(replace(place, column=column, end_column=column + 1))
    return replace(error, message=message, labels=(label,), notes=(f"the compiler says: {error.message}",), help=help)
