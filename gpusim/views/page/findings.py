"""A finding as HTML. Its styles are inline and it has no script, so that it shows wherever a notebook does."""

from html import escape

from gpusim.diagnostics import Finding, Label
from gpusim.views.text import printable

# Readable on light and dark backgrounds alike. Everything else takes the colours of the page around it.
_COLOURS = {"fault": "#d6334c", "hazard": "#b86400", "hint": "#2f74e0"}
_WIDEST_LINE = 200


def _prose(text: str) -> str:
    """`Backquotes` mark code."""
    parts = map(escape, printable(text).split("`"))
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))


def _excerpt(label: Label, colour: str) -> str:
    """A line of source with its span marked, and what happened there."""
    place, text = label.place, label.place.text
    indent = len(text) - len(text.lstrip())
    start = max(place.column - 1, indent)
    end = place.end_column - 1 if place.end_column > place.column else len(text)
    left = max(indent, start - _WIDEST_LINE // 2)
    right = left + _WIDEST_LINE
    before, span, after = (
        escape(printable(part)) for part in (text[left:start], text[start : min(end, right)], text[end:right])
    )
    mark = f'<span style="background:{colour}33;border-bottom:2px solid {colour}">{span}</span>'
    return (
        f'<div style="margin:.5em 0"><span style="opacity:.75">{escape(printable(place.brief))}</span> '
        f"<b>{_prose(label.text)}</b>"
        '<div style="font-family:monospace,monospace;white-space:pre-wrap;padding:.3em .6em;border-radius:.3em;'
        f'background:#8882">{before}{mark}{after}</div></div>'
    )


def finding_html(finding: Finding) -> str:
    colour, notes = _COLOURS[finding.level], [("Note", note) for note in finding.notes]
    caller = finding.places[-1].caller if finding.labels else None
    while caller:
        notes.append(("Note", f"called from {caller.brief}"))
        caller = caller.caller
    if finding.help:
        notes.append(("Help", finding.help))
    return (
        f'<div class="finding" style="margin:.3em 0;padding:.5em .8em;border-left:4px solid {colour};'
        f'border-radius:.3em;background:{colour}14;overflow-wrap:anywhere">'
        f'<span style="padding:.05em .5em;border-radius:1em;background:{colour};color:#fff;white-space:nowrap">'
        f"{finding.level}: {escape(finding.kind)}</span> <b>{_prose(finding.message)}</b>"
        + "".join(_excerpt(label, colour) for label in finding.labels)
        + "".join(f"<div><b>{heading}:</b> {_prose(text)}</div>" for heading, text in notes)
        + "</div>"
    )
