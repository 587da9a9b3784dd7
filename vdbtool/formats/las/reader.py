"""LAS 1.0 to 1.4, LAZ and COPC. laspy knows the header and the fields of each point format."""

import io
import logging
import re
import struct
from collections.abc import Collection, Iterator

import laspy
import numpy as np

from vdbtool.formats.clouds import limits
from vdbtool.formats.clouds.options import ReadOptions
from vdbtool.formats.clouds.reader import FieldReader, Fields
from vdbtool.formats.clouds.records import RecordReader
from vdbtool.formats.clouds.withheld import warn_of_withheld
from vdbtool.formats.las.crs import PROJECTION, coordinate_system
from vdbtool.formats.las.scalars import bit_fields, scalars_of
from vdbtool.formats.stream import Stream
from vdbtool.kernels.records import RecordField, Records

_HEADER_BYTES = 16 * limits.HEADER_BYTES  # variable-length records count as header
_SMALLEST_HEADER, _VLR_HEADER = 227, 54
_EVLR_HEADER = struct.Struct("<2x16sHQ32x")
_FILE_START = re.compile(rb"LASF.{20}\x01[\x00-\x04]", re.DOTALL)  # up to the version

# Without a handler, Python would print what laspy logs about records that it cannot parse.
logging.getLogger("laspy").addHandler(logging.NullHandler())


def open_reader(stream: Stream, options: ReadOptions) -> FieldReader:
    if options.columns is not None:
        stream.warn("`columns=` is ignored: a LAS file's fields have fixed meanings")
    stream = stream.on_disk()
    header = _read_header(stream)
    record = header.point_format.dtype()
    if header.are_points_compressed:
        from vdbtool.formats.las.laz import LazReader

        packed = LazReader(stream, header)
        _refuse_joined(stream, packed.tail)
        return _LasReader(stream, header, packed, options)
    stream.skip(header.offset_to_point_data)
    end = _points_end(stream, header)
    stored = RecordReader(stream, "las", record, header.point_count, end=end)
    return _LasReader(stream, header, stored, options)


class _LasReader(FieldReader):
    """Stored records with their coordinates scaled and their bit fields taken apart."""

    def __init__(
        self, stream: Stream, header: laspy.LasHeader, stored: FieldReader, options: ReadOptions
    ) -> None:
        self._stream, self._header, self._stored = stream, header, stored
        self._warns, self.box = options.warns_of_doubtful, _stated_box(header)
        self._scalars = scalars_of(stream, header)
        for name, scalar in self._scalars.items():
            if scalar.may_round and scalar.would_round(stored.sample([scalar.field])):
                self._scalars[name] = scalar._replace(no_data=None)
                kept = f"{name} needs all its 64 bits, so it cannot hold NaN"
                stream.warn(f"{kept}: its no-data value, {scalar.no_data}, stays a number")
        self.format, self.count = stored.format, stored.count
        self.crs, geo_keys = coordinate_system(_projection_records(stream, header))
        no_data = {name: how._asdict() for name, s in self._scalars.items() if (how := s.note)}
        is_standard = header.global_encoding.gps_time_type and "gps_time" in self._scalars
        notes = {"gps_time": is_standard and "standard", "geo_keys": geo_keys, "no_data": no_data}
        notes |= {"scale": header.scales.tolist(), "offset": header.offsets.tolist()}
        is_fine = header.scales[:2].max() <= min(1e-6, header.scales[2] / 1000)
        notes["degrees"] = bool(not self.crs and is_fine and abs(header.maxs[:2]).max() <= 360)
        self.las = {key: value for key, value in notes.items() if value}
        self.fields = dict.fromkeys("xyz", np.dtype(np.float64))
        self.fields |= {name: scalar.dtype for name, scalar in self._scalars.items()}

    def sample(self, names: Collection[str]) -> Fields:
        return self.decode(self._stored.sample(self._stored_fields(names)), names)

    def batches(self, names: Collection[str], size: int) -> Iterator[Fields]:
        flag, withheld = self._scalars["withheld"], 0
        watched = {name: s for name, s in self._scalars.items() if name in names and s.may_round}
        for batch in self._stored.batches(self._stored_fields(names), size):
            withheld += int(np.count_nonzero(batch[flag.field] & flag.mask))
            for name in [name for name, scalar in watched.items() if scalar.would_round(batch)]:
                self._stream.warn(f"{name} may be missing, so is float64, which rounds some of it")
                del watched[name]
            yield batch
        if self._warns:
            warn_of_withheld(self._stream.source, withheld)

    def records(self, names: Collection[str]) -> Records | None:
        scalars = {name: self._scalars[name] for name in {*names, "withheld"} - {*"xyz"}}
        if any(scalar.scaling or scalar.no_data is not None for scalar in scalars.values()):
            return None
        if (stored := self._stored.records(self._stored_fields(names))) is None:
            return None
        columns = {name: s.within(stored.columns[s.field]) for name, s in scalars.items()}
        scalings = zip(self._header.scales.tolist(), self._header.offsets.tolist(), strict=True)
        for axis, scaling in zip("xyz", scalings, strict=True):
            offsets = stored.columns[axis.upper()].offsets
            columns[axis] = RecordField(self.fields[axis], offsets, scaling=(scaling,))
        return stored._replace(columns=columns, withheld=columns["withheld"])

    def decode(self, batch: Fields, names: Collection[str]) -> Fields:
        scalars = {name: scalar for name, scalar in self._scalars.items() if name in names}
        with np.errstate(over="ignore", invalid="ignore"):
            values = dict(zip("xyz", self._positions(batch["X"]), strict=True))
            values |= {name: s.decode(batch) for name, s in scalars.items() if not s.mask}
        for field in {scalar.field for scalar in scalars.values() if scalar.mask}:
            masks = {name: s.mask for name, s in scalars.items() if s.field == field}
            values |= bit_fields(batch[field], masks)
        return values

    def _stored_fields(self, names: Collection[str]) -> set[str]:
        """Those that hold the position, the withheld flag and these."""
        scalars = (self._scalars[name] for name in {*names, "withheld"} - {*"xyz"})
        return {*"XYZ", *(scalar.field for scalar in scalars)}

    def _positions(self, x: np.ndarray) -> np.ndarray:
        """A row for each axis. Y and Z follow X in every point format."""
        steps = np.lib.stride_tricks.as_strided(x, (3, len(x)), (x.itemsize, *x.strides))
        xyz = steps.astype(np.float64, order="C")
        xyz *= self._header.scales[:, None]
        xyz += self._header.offsets[:, None]
        return xyz


def _read_header(stream: Stream) -> laspy.LasHeader:
    """laspy believes the sizes that it reads, so they are checked first."""
    start = stream.peek(_SMALLEST_HEADER)
    size, record_count = struct.unpack_from("<II", start.ljust(_SMALLEST_HEADER, b"\0"), 96)
    if size > _HEADER_BYTES:
        raise stream.fault(f"a header of {size:,} bytes is over the limit of {_HEADER_BYTES:,}")
    data = stream.peek(size)
    if len(start) < _SMALLEST_HEADER or len(data) < size:
        raise stream.truncated(f"it ends in the header, at byte {stream.size:,}")
    try:
        if record_count * _VLR_HEADER > size:
            raise ValueError(f"{record_count:,} records cannot fit in {size:,} bytes")
        header = laspy.LasHeader.read_from(io.BytesIO(data))
        header.point_format.dtype()
        if not (np.isfinite([header.scales, header.offsets]).all() and header.scales.all()):
            raise ValueError(f"scales {header.scales}, offsets {header.offsets}")
    except Exception as error:  # laspy lets through whatever its parsing runs into
        cause = f"{type(error).__name__}: {str(error)[:80]}"
        raise stream.fault(f"the LAS header is damaged ({cause})", "export it again") from None
    return header


def _stated_box(header: laspy.LasHeader) -> np.ndarray | None:
    """None where a writer has not filled it in. One that rounded it may be out by a step."""
    box = np.array([header.mins, header.maxs], np.float64)
    if not (np.isfinite(box).all() and (box[0] <= box[1]).all() and box[:, :2].any()):
        return None
    return box + np.outer((-1, 1), abs(header.scales))


def _points_end(stream: Stream, header: laspy.LasHeader) -> int:
    """Where the extended records or the waveforms begin, or else the end of the file."""
    assert stream.size is not None
    later = [header.start_of_first_evlr] if header.number_of_evlrs else []
    if header.global_encoding.waveform_data_packets_internal:
        later.append(header.start_of_waveform_data_packet_record)
    return min([stream.size, *(start for start in later if start >= header.offset_to_point_data)])


def _projection_records(stream: Stream, header: laspy.LasHeader) -> dict[int, bytes]:
    """Extended records are walked here, since laspy would load them all, waveforms included."""
    found = {vlr.record_id: vlr.record_data_bytes() for vlr in header.vlrs.get_by_id(PROJECTION)}
    offset = header.start_of_first_evlr
    for _ in range(min(header.number_of_evlrs, limits.FIELDS)):
        data = stream.read_at(offset, _EVLR_HEADER.size)
        if len(data) < _EVLR_HEADER.size:
            stream.warn("the records after the points are cut off; a coordinate system may be lost")
            break
        user, number, size = _EVLR_HEADER.unpack(data)
        offset += _EVLR_HEADER.size
        if user.startswith(PROJECTION.encode()):
            found[number] = stream.read_at(offset, min(size, limits.HEADER_BYTES))
        offset += size
    if header.number_of_evlrs:
        _refuse_joined(stream, stream.read_at(offset, _SMALLEST_HEADER))
    return found


def _refuse_joined(stream: Stream, tail: bytes) -> None:
    """``cat *.laz`` would otherwise give the first file's points alone."""
    if _FILE_START.search(tail):
        raise stream.fault("another LAS file follows this one", "name each file, or their folder")
