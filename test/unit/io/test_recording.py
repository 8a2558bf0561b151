"""Pose files, and the stamps of frame directories and videos."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_io.images import encode_jpeg
from park_io.recording import open_frame_sequence, parse_stamp_ns, read_pose_file

from support.videos import write_video

START_NS = 1_700_000_000_123_456_789
YAWS = np.linspace(0.2, 2.5, 12)
POSITIONS = np.column_stack([5 * np.sin(YAWS), -5 * np.cos(YAWS)])
STAMPS_NS = [START_NS + index * 200_000_000 for index in range(len(YAWS))]
IMAGE = np.full((32, 48, 3), 90, np.uint8)


def format_seconds(stamp_ns):
    return f"{stamp_ns // 10**9}.{stamp_ns % 10**9:09}"


def format_rows(template):
    return "".join(
        template.format(
            t=format_seconds(stamp_ns),
            ns=stamp_ns,
            x=x,
            y=y,
            yaw=yaw,
            deg=np.degrees(yaw),
            qz=np.sin(yaw / 2),
            qw=np.cos(yaw / 2),
            index=index,
        )
        for index, (stamp_ns, (x, y), yaw) in enumerate(zip(STAMPS_NS, POSITIONS, YAWS, strict=True))
    )


def read_text_as_poses(directory, text, encoding="utf-8"):
    (directory / "poses.txt").write_bytes(text.encode(encoding))
    return read_pose_file(directory / "poses.txt")


def write_frames(directory, names):
    (directory / "frames").mkdir()
    for name in names:
        (directory / "frames" / name).write_bytes(encode_jpeg(IMAGE))
    return directory / "frames"


PLAIN_ROWS = format_rows("{t} {x} {y} {yaw}\n")
POSE_TEXTS = {
    "plain": PLAIN_ROWS,
    "frame names": format_rows("{t} {x} {y} {yaw} {index}.jpg\n"),
    "tum": "# ground truth\n# timestamp tx ty tz qx qy qz qw\n" + format_rows("{t} {x} {y} 0 0 0 {qz} {qw}\n"),
    "aligned with comments": "# x and y in metres\n\n" + format_rows("  {t}  {x:12.6f}\t{y:12.6f} {yaw}  # note\r\n"),
    "csv": "time,x,y,yaw\n" + format_rows('"{t}", {x}, {y}, {yaw},\r'),
    "decimal commas": "Zeit;X;Y;Gier\n" + format_rows("{t};{x};{y};{yaw}\n").replace(".", ","),
    "spaces and decimal commas": PLAIN_ROWS.replace(".", ","),
    "reordered with an index": ",yaw,y,x,time\n" + format_rows("{index},{yaw},{y},{x},{t}\n"),
    "name first": "frame,yaw,y,x,time\n" + format_rows("f{index}.jpg,{yaw},{y},{x},{t}\n"),
    "declared degrees": "t [s] x [m] y [m] yaw [deg]\n" + format_rows("{t} {x} {y} {deg}\n"),
    "undeclared degrees": format_rows("{t} {x} {y} {deg}\n"),
    "euroc": "#timestamp [ns],p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []\n"
    + format_rows("{ns},{x},{y},0,{qw},0,0,{qz}\n"),
    "rostopic": "%time,field.header.stamp,"
    + ",".join([*(f"field.position.{axis}" for axis in "xyz"), *(f"field.orientation.{axis}" for axis in "xyzw")])
    + "\n"
    + format_rows("5,{ns},{x},{y},0,0,0,{qz},{qw}\n"),
    "reversed and repeated": "".join(reversed(PLAIN_ROWS.splitlines(keepends=True))) + PLAIN_ROWS,
}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", POSE_TEXTS)
def test_pose_file_dialects_give_the_same_trajectory(tmp_path, name, encoding):
    trajectory = read_text_as_poses(tmp_path, POSE_TEXTS[name], encoding)
    assert trajectory.stamps_ns == STAMPS_NS
    assert np.allclose(trajectory.positions[:, :2], POSITIONS, atol=1e-5)
    assert np.allclose([trajectory.get_pose(index).yaw for index in range(len(YAWS))], YAWS)
    assert bool(trajectory.warnings) == (name == "undeclared degrees")


def test_malformed_rows_are_skipped_and_reported(tmp_path):
    trajectory = read_text_as_poses(tmp_path, PLAIN_ROWS + "1700000009 nan 0 0\n1700000010 1e30 0 0\n1700000011 4")
    assert trajectory.stamps_ns == STAMPS_NS
    assert "skipped 3 malformed rows; the first is line 13: x is 'nan'" in trajectory.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row"),
        ("1 0 0 0 0 1 0 0 0 0 1 0\n", "start with 12 numbers"),
        (format_rows("{t} {x} {y} 0 0 0 0 0\n"), "norm is 0"),
        (format_rows("{t} {x} 0 {y} 0 {qz} 0 {qw}\n"), "z axis does not point up"),
        (format_rows("1.7E+09 {x} {y} {yaw}\n"), "only 1 distinct times"),
        ("-5 0 0 0\n", "time is '-5'"),
    ],
    ids=["empty", "matrix", "zero quaternion", "optical frame", "rounded times", "negative time"],
)
def test_unusable_pose_file_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text_as_poses(tmp_path, text)


@given(st.text('0123456789.,;-e \t\r\n"#xyt\0', max_size=80))
def test_arbitrary_text_gives_a_trajectory_or_an_input_error(tmp_path_factory, text):
    try:
        trajectory = read_text_as_poses(tmp_path_factory.getbasetemp(), f"1 2 3 0\n{text}")
    except InputError:
        return
    assert np.isfinite(trajectory.positions).all()


@given(st.integers(10**18, 2 * 10**18), st.sampled_from([1, 10**3, 10**6]))
def test_stamps_are_parsed_exactly_in_any_unit(stamp_ns, unit_ns):
    assert parse_stamp_ns(format_seconds(stamp_ns)) == stamp_ns
    assert parse_stamp_ns(str(stamp_ns // unit_ns)) == stamp_ns // unit_ns * unit_ns


@pytest.mark.parametrize(
    ("name_template", "rows"),
    [
        ("{t}.jpg", format_rows("{t}5 {x} {y} {yaw}\n")[:-90]),
        ("cam0_{ns}.JPG", PLAIN_ROWS + "1700000009 0 0 0\n"),
        (
            "frame_{index:04}.jpg",
            format_rows("{t} {x} {y} {yaw} C:\\rgb\\frame_{index:04}.jpg\n") + "1700000009 0 0 0\n",
        ),
        ("{index}.jpg", PLAIN_ROWS),
    ],
    ids=["seconds", "nanoseconds", "name column", "row per frame"],
)
def test_frames_get_their_stamps(tmp_path, name_template, rows):
    names = format_rows(name_template + "\n").split()
    sequence = open_frame_sequence(write_frames(tmp_path, names), read_text_as_poses(tmp_path, rows))
    assert [frame.stamp_ns for frame in sequence] == STAMPS_NS


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["0001.jpg", "0002.jpg"], "not stamps in seconds"), (["5.5.jpg", "6.5.jpg"], "span 5.500 to 6.500 s, but")],
)
def test_frames_without_stamps_on_the_pose_clock_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        open_frame_sequence(write_frames(tmp_path, names), read_text_as_poses(tmp_path, PLAIN_ROWS))


def test_video_frames_get_their_stamps(tmp_path):
    def get_stamps(frame_count, frame_rate_hz, rows, start_ns=None):
        path = write_video(tmp_path / "drive.avi", [IMAGE] * frame_count, frame_rate_hz)
        return [frame.stamp_ns for frame in open_frame_sequence(path, read_text_as_poses(tmp_path, rows), start_ns)]

    assert get_stamps(3, 2, "0 0 0 0\n0.7 1 0 0\n9 2 0 0\n10 2 0 0\n") == [0, 500_000_000, 1_000_000_000]
    assert get_stamps(len(STAMPS_NS), 30, PLAIN_ROWS) == STAMPS_NS
    assert get_stamps(3, 1, PLAIN_ROWS) == [START_NS + index * 10**9 for index in range(3)]
    assert get_stamps(2, 10, PLAIN_ROWS, START_NS + 7) == [START_NS + 7, START_NS + 100_000_007]
    with pytest.raises(InputError, match="--video-start"):
        get_stamps(2, 10, PLAIN_ROWS)
