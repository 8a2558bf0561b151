"""Pose files: rows of `time x y yaw`, or TUM's `time x y z qx qy qz qw`."""

import codecs
import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import mode

import numpy as np
from scipy.spatial.transform import Rotation

from park_core.arrays import Floats
from park_core.errors import InputError
from park_core.pose import Pose
from park_io.recording.pose_columns import QUATERNION_ROLES, PoseColumns, infer_columns, is_number, parse_header
from park_io.recording.stamps import NS_PER_UNIT, parse_stamp_ns

MAX_BYTES = 1 << 27
MAX_LINE_LENGTH = 1 << 14
MAX_COORDINATE = 1e8
QUATERNION_NORM_TOLERANCE = 0.02
MIN_UPRIGHT_COSINE = 0.7
MIN_STEP_M = 0.5  # long enough for the direction of travel to be insensitive to position noise
MIN_STEP_COUNT = 5
MAX_HEADING_ERROR_RAD = 0.5
SAMPLE_ROW_COUNT = 50
COMMENT_PREFIXES = ("#", "%", "//")
UNIT_SCALES = {"cm": 0.01, "mm": 0.001, "deg": math.pi / 180}


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The vehicle's poses in time order."""

    stamps_ns: list[int]  # strictly increasing
    positions: Floats  # (N, 3), in metres
    rotations: Floats  # (N, 3, 3)
    frame_stamps_ns: dict[str, int]  # by the frame name in a row's last column
    warnings: list[str]

    def get_pose(self, index: int) -> Pose:
        """Return the pose at `stamps_ns[index]`."""
        return Pose(self.rotations[index], self.positions[index])


@dataclass(frozen=True)
class _Row:
    stamp_ns: int
    position: list[float]
    orientation: list[float]  # [yaw], or [qx, qy, qz, qw]
    frame_name: str


def read_pose_file(path: Path) -> Trajectory:
    """Read a pose file. Malformed rows are skipped, and listed in the result's `warnings`."""
    try:
        rows, has_yaw_unit, warnings = _parse_rows(_read_lines(path))
        unique_rows = sorted({row.stamp_ns: row for row in rows}.values(), key=lambda row: row.stamp_ns)
        if len(unique_rows) < len(rows) / 2:
            raise InputError(f"its {len(rows)} rows have only {len(unique_rows)} distinct times; were they rounded?")
        positions = np.array([row.position for row in unique_rows])
        orientations = np.array([row.orientation for row in unique_rows])
        if orientations.shape[1] == 1:
            yaws = orientations[:, 0]
            if not has_yaw_unit and _is_in_degrees(positions, yaws):
                warnings.append("the yaw is read in degrees, because only then does it match the direction of travel")
                yaws = np.radians(yaws)
            rotations = Rotation.from_rotvec(np.outer(yaws, [0, 0, 1])).as_matrix()
        else:
            rotations = Rotation.from_quat(orientations).as_matrix()
        warnings += _check_axes(positions, rotations)
    except InputError as error:
        raise InputError(f"{path} is not a usable pose file: {error}") from error
    return Trajectory(
        [row.stamp_ns for row in unique_rows],
        positions,
        rotations,
        {row.frame_name: row.stamp_ns for row in rows if row.frame_name},
        [f"{path}: {warning}" for warning in warnings],
    )


def _read_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    text = data.decode(encoding, errors="replace")
    text = text.translate({0xFEFF: None, 0x200B: None, 0x1A: None, 0: None, 0xA0: " ", 0x2212: "-"})
    lines = [line.strip() for line in re.split(r"\r\n?|\n", text)]
    if max(map(len, lines)) > MAX_LINE_LENGTH:
        raise InputError(f"a line is longer than the limit of {MAX_LINE_LENGTH} characters")
    return lines


def _split_cells(line: str, delimiter: str) -> list[str]:
    line = re.sub(r"\s#.*", "", line)
    if delimiter == " ":
        line = re.sub(r"\s+(?=[(\[])", "", line).replace("\t", " ")  # "x [m]" is one heading
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _parse_rows(lines: list[str]) -> tuple[list[_Row], bool, list[str]]:
    """Return the valid rows, whether a header states the yaw's unit, and a warning if rows were skipped."""
    sample_lines = [line for line in lines if re.search(r"\d", line) and not line.startswith(COMMENT_PREFIXES)][
        :SAMPLE_ROW_COUNT
    ]
    if not sample_lines:
        raise InputError("it has no row of numbers")
    delimiter = max(
        ";\t ,|", key=lambda candidate: sum(sum(map(is_number, _split_cells(line, candidate))) for line in sample_lines)
    )
    sample_rows = [_split_cells(line, delimiter) for line in sample_lines]
    cell_count = mode(map(len, sample_rows))
    typical_row = next(cells for cells in sample_rows if len(cells) == cell_count)
    columns: PoseColumns | None = None
    rows: list[_Row] = []
    errors: list[str] = []
    for line_number, line in enumerate(lines, 1):
        cells = _split_cells(line.lstrip("#%/ "), delimiter)
        is_comment = line.startswith(COMMENT_PREFIXES)
        if not any(map(is_number, cells)):
            # A comment may be prose that merely mentions the columns. Concatenated files repeat their header.
            if len(cells) <= cell_count + (not is_comment):
                columns = parse_header(cells) or columns
        elif not is_comment and (rows or sum(map(is_number, cells)) > 1):
            columns = columns or infer_columns(typical_row)
            try:
                rows.append(_parse_row(cells, columns))
            except InputError as error:
                errors.append(f"line {line_number}: {error}")
    if columns is None or len(errors) >= len(rows):
        raise InputError(errors[0] if errors else "it has no row of numbers")
    warnings = [f"skipped {len(errors)} malformed rows; the first is {errors[0]}"] if errors else []
    return rows, bool(columns.units.get("yaw")), warnings


def _parse_row(cells: list[str], columns: PoseColumns) -> _Row:
    def get_cell(role: str) -> str:
        index = columns.indices.get(role, len(cells))
        return cells[index] if index < len(cells) else ""

    def parse_value(role: str) -> float:
        cell = get_cell(role)
        value = float(cell.replace(",", ".")) if is_number(cell) else math.nan
        if not abs(value) <= MAX_COORDINATE:
            raise InputError(f"{role} is {cell[:40]!r}; expected a number of magnitude up to {MAX_COORDINATE:g}")
        return value * UNIT_SCALES.get(columns.units.get(role, ""), 1.0)

    time_unit = columns.units.get("time", "")
    stamp_ns = parse_stamp_ns(get_cell("time").replace(",", "."), time_unit if time_unit in NS_PER_UNIT else "")
    if stamp_ns is None:
        raise InputError(f"time is {get_cell('time')[:40]!r}; expected seconds from 0 to 2^31")
    position = [parse_value("x"), parse_value("y"), parse_value("z") if "z" in columns.indices else 0.0]
    orientation = [parse_value(role) for role in (["yaw"] if columns.is_planar else QUATERNION_ROLES)]
    if not columns.is_planar and abs(math.hypot(*orientation) - 1) > QUATERNION_NORM_TOLERANCE:
        raise InputError(f"the quaternion's norm is {math.hypot(*orientation):.3g}; expected 1")
    return _Row(stamp_ns, position, orientation, get_cell("name"))


def _compute_heading_error(positions: Floats, yaws: Floats) -> float:
    """Return the mean angle between the yaw and the line of travel in radians, or NaN if the path is too short."""
    distances = np.cumsum(np.linalg.norm(np.diff(positions[:, :2], axis=0, prepend=positions[:1, :2]), axis=1))
    _, indices = np.unique(distances // MIN_STEP_M, return_index=True)
    steps = np.diff(positions[indices, :2], axis=0)
    is_moving = np.linalg.norm(steps, axis=1) > MIN_STEP_M / 2
    if is_moving.sum() < MIN_STEP_COUNT:
        return math.nan
    errors = np.arctan2(steps[:, 1], steps[:, 0]) - yaws[(indices[:-1] + indices[1:]) // 2]
    return float(np.arcsin(np.abs(np.sin(errors[is_moving]))).mean())  # modulo pi, since the vehicle may reverse


def _is_in_degrees(positions: Floats, yaws: Floats) -> bool:
    error_as_degrees = _compute_heading_error(positions, np.radians(yaws))
    # On a path along the x axis, any small yaw fits better after a division by 57. That alone is no evidence.
    has_evidence = np.abs(yaws).max() > 2 * math.pi or error_as_degrees < np.radians(np.abs(yaws)).mean() / 2
    return bool(has_evidence and error_as_degrees < _compute_heading_error(positions, yaws) / 3)


def _check_axes(positions: Floats, rotations: Floats) -> list[str]:
    """Raise `InputError` unless z points up. Return a warning if x does not point along the path."""
    extent = np.ptp(positions, axis=0)
    moves_vertically = extent[2] > MIN_STEP_COUNT * MIN_STEP_M and extent[2] > extent[:2].max()
    if moves_vertically or np.median(rotations[:, 2, 2]) < MIN_UPRIGHT_COSINE:
        raise InputError(
            "its z axis does not point up; expected the vehicle's poses (x forward, z up), not a camera's optical "
            "frame, and quaternions in the order qx qy qz qw"
        )
    heading_error = _compute_heading_error(positions, np.arctan2(rotations[:, 1, 0], rotations[:, 0, 0]))
    if heading_error > MAX_HEADING_ERROR_RAD:
        return [
            f"the yaw differs from the direction of travel by {math.degrees(heading_error):.0f}° on average; "
            "expected radians, counter-clockwise from the x axis"
        ]
    return []
