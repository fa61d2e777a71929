"""The data of a layout's page."""

from itertools import chain

from gpusim.diagnostics import InputError
from gpusim.layout.core import Layout, SwizzledLayout
from gpusim.views.layouts import offsets_of, partition_of
from gpusim.views.page.schema import OffsetsPage, PartitionPage

_EXACT_IN_A_BROWSER = 2**53


def offsets_page(layout: Layout | SwizzledLayout) -> OffsetsPage:
    found = offsets_of(layout)
    offsets = list(chain(*found.cells))
    if max(map(abs, offsets)) > _EXACT_IN_A_BROWSER:
        raise InputError("a page holds offsets of up to 2^53; use smaller strides, or leave out --html")
    swizzle = layout.swizzle if isinstance(layout, SwizzledLayout) else None
    colours = " Cells of one colour agree in the bits that the swizzle changes." if swizzle else ""
    return OffsetsPage(
        kind="layout",
        title=str(layout),
        text=f"{found.facts}. {found.text}{colours}{found.limit}",
        rows=len(found.cells),
        columns=len(found.columns),
        column_step=found.columns.step,
        offsets=offsets,
        unswizzled=list(chain(*found.unswizzled)) if found.unswizzled else None,
        swizzle=(swizzle.base + max(-swizzle.shift, 0), swizzle.bits) if swizzle else None,
    )


def partition_page(layout: Layout | SwizzledLayout, rows: int, columns: int, thread: int | None) -> PartitionPage:
    found = partition_of(layout, rows, columns, thread)
    return PartitionPage(
        kind="layout",
        title=str(layout),
        text=found.text,
        rows=len(found.holders),
        columns=len(found.holders[0]),
        threads=found.threads,
        values=found.values,
        holders=list(chain(*found.holders)),
        thread=thread,
    )
