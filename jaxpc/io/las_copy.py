"""A LAS or LAZ file again, byte for byte but for its labels."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from jaxpc.io.files import Unusable, copy_bytes
from jaxpc.io.labels import Labeller, LabelPlan
from jaxpc.io.las_crs import declared_frame, with_wkt
from jaxpc.io.las_header import LasHeader
from jaxpc.io.las_layout import SCAN_ANGLE_STEP, Extra, Layout, check_codes_fit
from jaxpc.io.las_output import output_header, rewrite_header, write_records
from jaxpc.io.las_reader import LasFile

_UPGRADES = {0: 6, 1: 6, 2: 7, 3: 7, 4: 9, 5: 10}
_LEGACY_MAX_CLASS = 31
_LEGACY_OVERLAP_CLASS = 12
_WAVE_PACKET = {"wavepacket_offset", "wavepacket_size", "return_point_wave_location", "x_t", "y_t", "z_t"}


class LasCopy:
    def __init__(self, source: LasFile, output: Path, plan: LabelPlan) -> None:
        self._source = source
        header = source.header
        header = header.without(*(r.key for r in header.vlrs + header.evlrs if r.key[0] == b"copc"))
        point_format = header.point_format
        if (
            plan.field == "classification"
            and plan.codes.high > _LEGACY_MAX_CLASS
            and point_format in _UPGRADES
        ):
            header, point_format = _upgraded(header), _UPGRADES[point_format]
        check_codes_fit(plan.field, plan.codes, point_format)
        extras, self._copied = _plan_extras(source.layout, plan)
        self._layout = Layout(point_format, extras)
        same_extras = extras == source.layout.extras
        self._in_place = same_extras and point_format == source.layout.point_format
        if not same_extras:
            header = self._layout.described_in(header)
        self._header = output_header(header, self._layout, plan.note, output)
        if self._header.compressed and source.layout.point_format in (9, 10):
            _check_waves_compress(source)

    def write(self, stream: BinaryIO, labeller: Labeller) -> None:
        header = self._header
        write_records(
            stream, header, (self._labelled(records, labeller) for records in self._source.records())
        )
        header = header.changed(evlr_start=stream.tell() if header.evlrs else 0, evlr_count=len(header.evlrs))
        for evlr in header.evlrs:
            if evlr.start == self._header["waveform_start"]:
                header = header.changed(waveform_start=stream.tell())
            copy_bytes(self._source.path, evlr.start, evlr.end, stream)
        rewrite_header(stream, header.changed(count=header.count))

    def _labelled(self, records: np.ndarray, labeller: Labeller) -> np.ndarray:
        existing = {name: self._source.layout.get(records, name) for name in labeller.plan.reads}
        columns = labeller(len(records), existing)
        output = records if self._in_place else self._in_new_layout(records)
        for name, values in columns.items():
            self._layout.set(output, name, values)
        return output

    def _in_new_layout(self, records: np.ndarray) -> np.ndarray:
        old, new = self._source.layout, self._layout
        output = np.zeros(len(records), new.dtype)
        if new.point_format == old.point_format:
            _bytes(output)[:, : new.standard_size] = _bytes(records)[:, : old.standard_size]
        else:
            for axis in "XYZ":
                output[axis] = records[axis]
            for name in old.standard.keys() & new.standard.keys():
                new.set(output, name, old.get(records, name))
            new.set(output, "scan_angle", np.rint(old.get(records, "scan_angle_rank") / SCAN_ANGLE_STEP))
            new.set(output, "overlap", old.get(records, "classification") == _LEGACY_OVERLAP_CLASS)
        for new_index, old_index in self._copied.items():
            output[f"extra{new_index}"] = records[f"extra{old_index}"]
        return output


def _check_waves_compress(source: LasFile) -> None:
    """lazrs writes wrong wave packets wherever the scanner channel changes."""
    varying = {name for name, span in source.ranges.items() if span.low < span.high}
    if "scanner_channel" in varying and varying & _WAVE_PACKET:
        raise Unusable(
            "waveforms from several scanner channels cannot be compressed intact; write .las instead"
        )


def _bytes(records: np.ndarray) -> np.ndarray:
    return records.view(np.uint8).reshape(len(records), -1)


def _upgraded(header: LasHeader) -> LasHeader:
    """As point formats 6 to 10 need it: LAS 1.4, 64-bit counts only, and the CRS as WKT."""
    if not header["count"]:
        header = header.changed(count=header.count, returns=np.pad(header.fields["legacy_returns"], (0, 10)))
    upgraded = header.changed(minor=max(4, header["minor"]), legacy_count=0, legacy_returns=0)
    return with_wkt(upgraded, declared_frame(header))


def _plan_extras(old: Layout, plan: LabelPlan) -> tuple[list[Extra], dict[int, int]]:
    """The output's extra dimensions, and for each that is copied, its index in the source."""
    extras: list[Extra] = []
    copied = {}
    names = {index: name for name, (index, _) in old.places.items() if old.extras[index].elements == 1}
    for index, extra in enumerate(old.extras):
        name = names.get(index, "")
        if name in plan.dropped:
            continue
        if name in plan.dtypes:  # described anew, as its type, scale or stated range may no longer hold
            extra = Extra.new(extra.name if extra.name.isascii() else name, plan.dtypes[name])
        else:
            copied[len(extras)] = index
        extras.append(extra)
    new = [name for name in plan.dtypes if name not in old.dtypes]
    return extras + [Extra.new(plan.stored_name(name), plan.dtypes[name]) for name in new], copied
