"""A PLY file again, in its own encoding, with its comments, faces and other elements."""

from typing import BinaryIO

import numpy as np

from jaxpc.io.files import copy_bytes
from jaxpc.io.labels import Labeller, LabelPlan
from jaxpc.io.ply_header import NOTE_PREFIX, property_line
from jaxpc.io.ply_reader import PlyFile


class PlyCopy:
    def __init__(self, source: PlyFile, plan: LabelPlan) -> None:
        self._source = source
        header, newline = source.header, source.header.newline.encode()
        lines = [b"" if line.startswith(NOTE_PREFIX) else line for line in header.lines]
        for name in plan.dropped:
            lines[source.properties[name].line] = b""
        for name, dtype in plan.dtypes.items():
            if name not in source.properties:
                lines[source.vertex.properties[-1].line] += (
                    property_line(plan.stored_name(name), dtype) + newline
                )
            elif dtype != source.dtypes[name]:
                old = source.properties[name]
                lines[old.line] = property_line(old.name, dtype) + newline
        format_line = next(index for index, line in enumerate(lines) if line.split()[:1] == [b"format"])
        lines[format_line] += b"".join(NOTE_PREFIX + line + newline for line in plan.note.lines())
        self._header = b"".join(lines)
        dtypes = {
            name: dtype for name, dtype in (source.dtypes | plan.dtypes).items() if name not in plan.dropped
        }
        self._record = np.dtype(list(dtypes.items())).newbyteorder(header.byte_order)  # type: ignore[arg-type]

    def write(self, stream: BinaryIO, labeller: Labeller) -> None:
        source = self._source
        stream.write(self._header)
        if source.is_ascii:
            from jaxpc.io.rows import relabelled

            stream.writelines(relabelled(source.rows(), source.dtypes, labeller, " "))
            return
        copy_bytes(source.path, source.header.size, source.start, stream)
        for records in source.records():
            columns = labeller(len(records), {name: records[name] for name in labeller.plan.reads})
            output = np.empty(len(records), self._record)
            for name in self._record.names or ():
                output[name] = columns[name] if name in columns else records[name]
            stream.write(output.view(np.uint8).data)
        copy_bytes(source.path, source.end, source.size, stream)
