"""A text file again, with its comments and the digits of every other cell as they were."""

from typing import BinaryIO

from jaxpc.io.labels import Labeller, LabelPlan
from jaxpc.io.rows import relabelled
from jaxpc.io.text_layout import split_header
from jaxpc.io.text_reader import TextFile


class TextCopy:
    def __init__(self, source: TextFile, plan: LabelPlan) -> None:
        self._source = source
        layout = source.layout
        newline = layout.dialect.newline.encode()
        lines = [line.rstrip(b"\r\n") for line in layout.preamble]
        if layout.header_line is None:  # without names, nothing would say which column holds the labels
            place, mark, cells = slice(len(lines), None), b"# ", [name.encode() for name in layout.names]
        else:
            place = slice(layout.header_line, layout.header_line + 1)
            mark, cells = split_header(lines[layout.header_line], layout.dialect.delimiter)
        cells = [cell for name, cell in zip(layout.names, cells, strict=True) if name not in plan.dropped]
        cells += [plan.stored_name(name).encode() for name in plan.dtypes if name not in layout.names]
        lines[place] = [mark + layout.separator.encode().join(cells)]
        self._preamble = layout.bom + newline.join(lines) + newline

    def write(self, stream: BinaryIO, labeller: Labeller) -> None:
        source = self._source
        stream.write(self._preamble)
        stream.writelines(relabelled(source.rows(), source.dtypes, labeller, source.layout.separator))
