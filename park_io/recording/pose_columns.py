"""Assigns a role to each column of a pose file, from its header or from its column count."""

import re
from dataclasses import dataclass

from park_core.errors import InputError

PLANAR_ROLES = ("time", "x", "y", "yaw")
TUM_ROLES = ("time", "x", "y", "z", "qx", "qy", "qz", "qw")
QUATERNION_ROLES = TUM_ROLES[4:]
# Each pattern matches the end of a heading, as lower-case words without the unit. The first match wins.
ROLE_PATTERNS = {
    "time": r"t|time|times|stamp|timestamp|ts",
    **{f"q{axis}": rf"q{axis}|(q|q rs|quat|quaternion|orientation|rotation) {axis}" for axis in "xyzw"},
    "ignored": r"(v|vel|velocity|speed|linear|angular|acc|accel|[vwb] (\w )?rs \w) [xyz]",
    **{axis: rf"[tp]?{axis}" for axis in "xyz"},
    "yaw": r"yaw|theta|heading|psi|angle",
    "name": r"name|frame|file|filename|image|img|path",
}
UNIT_SPELLINGS = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], "s"),
    **dict.fromkeys(["deg", "degree", "degrees"], "deg"),
    **dict.fromkeys(["rad", "radians"], "rad"),
    **dict.fromkeys(["m", "metres", "meters"], "m"),
    **{unit: unit for unit in ("ms", "us", "ns", "cm", "mm")},
}


@dataclass(frozen=True)
class PoseColumns:
    """The column index of each role, and its unit where the header states one."""

    indices: dict[str, int]
    units: dict[str, str]

    @property
    def is_planar(self) -> bool:
        """Whether the orientation is a yaw angle rather than a quaternion."""
        return not self.indices.keys() >= set(QUATERNION_ROLES)


def parse_header(headings: list[str]) -> PoseColumns | None:
    """Return the columns that `headings` name, or None unless they name a time, a position and an orientation."""
    indices: dict[str, int] = {}
    units: dict[str, str] = {}
    for index, heading in enumerate(headings):
        words = re.findall(r"[a-z]+", heading.replace("°", " deg").replace("µ", "u").lower())
        unit = UNIT_SPELLINGS[words.pop()] if len(words) > 1 and words[-1] in UNIT_SPELLINGS else ""
        text = " ".join(words)
        role = next((role for role, pattern in ROLE_PATTERNS.items() if re.search(rf"\b({pattern})$", text)), None)
        # `rostopic echo -p` lists the receive time before the header's stamp.
        if role and (role not in indices or text.endswith("header stamp")):
            indices[role] = index
            units[role] = unit
    columns = PoseColumns(indices, units)
    required_roles = PLANAR_ROLES if columns.is_planar else PLANAR_ROLES[:3]
    return columns if indices.keys() >= set(required_roles) else None


def infer_columns(cells: list[str]) -> PoseColumns:
    """Return the columns of a file without a header, from the `cells` of a typical row."""
    number_count = next((index for index, cell in enumerate(cells) if not is_number(cell)), len(cells))
    for roles in (PLANAR_ROLES, TUM_ROLES):
        has_numeric_name = len(cells) == number_count == len(roles) + 1
        if number_count == len(roles) or has_numeric_name:
            return PoseColumns({role: index for index, role in enumerate([*roles, "name"])}, {})
    raise InputError(
        f"its rows start with {number_count} numbers; expected '{' '.join(PLANAR_ROLES)}' or '{' '.join(TUM_ROLES)}', "
        "or a header line with these names"
    )


def is_number(cell: str) -> bool:
    """Return whether `cell` is a floating-point literal, with a decimal point or a decimal comma."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
