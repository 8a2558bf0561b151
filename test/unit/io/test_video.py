"""Video files and streams."""

import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from park_core.errors import InputError
from park_io.images import encode_jpeg
from park_io.video import LiveFeed, is_video, read_frames, redact_url

from support.videos import write_video

IMAGES = [np.full((48, 64, 3), 5 * index, np.uint8) for index in range(40)]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.asf", "WMV2"), ("a.mpeg", "mpg2"), ("a.mp4", "mp4v"), ("a.avi", "MJPG")]
)
def test_video_is_recognised_by_content_under_any_name(tmp_path, name, codec):
    path = write_video(tmp_path / name, IMAGES, 25, codec)
    for new_name in ("export", "12:30 %d.jpg", os.fsdecode(b"caf\xe9.dat")):
        path = path.rename(tmp_path / new_name)
        assert is_video(str(path))
        assert [time_s for time_s, _ in read_frames(str(path), 1.0)] == pytest.approx([0, 1], abs=0.05)


def test_concatenated_jpegs_are_a_video_and_one_jpeg_is_not(tmp_path):
    (tmp_path / "stream").write_bytes(b"".join(map(encode_jpeg, IMAGES)))
    (tmp_path / "still.mp4").write_bytes(encode_jpeg(IMAGES[9]))
    (tmp_path / "notes.txt").write_text("1 2 3 4\n" * 1000)
    assert [is_video(str(tmp_path / name)) for name in ("stream", "still.mp4", "notes.txt")] == [True, False, False]
    times_s = [time_s for time_s, _ in read_frames(str(tmp_path / "stream"))]
    assert len(times_s) == len(IMAGES)
    assert (np.diff(times_s) > 0).all()
    with pytest.raises(InputError, match="not a readable video"):
        next(read_frames(str(tmp_path / "notes.txt")))


def wait_for_image(feed):
    deadline_s = time.monotonic() + 30
    while (image := feed.pop_image()) is None:
        assert time.monotonic() < deadline_s
        time.sleep(0.01)
    return image


def test_live_feed_plays_a_video_file_to_its_end(tmp_path):
    feed = LiveFeed(str(write_video(tmp_path / "a.avi", IMAGES[-3:], 50)), 0.01)
    while abs(wait_for_image(feed).mean() - IMAGES[-1].mean()) > 2.5:
        pass
    assert feed.pop_image() is None


@given(
    st.sampled_from(
        ["rtsp://admin:{}@camera:554/live", "http://camera/video?user=admin&pwd={}", "rtsp://camera/pw={}_1"]
    ),
    st.text("@:/?#=&% \n", max_size=4),
)
def test_redacted_url_has_no_part_of_the_password(template, punctuation):
    assert "secret" not in redact_url(template.format(f"secret{punctuation}secret"))


def test_paths_and_urls_without_credentials_are_unchanged():
    for source in ("me@home/a=1.mp4", "rtsp://camera:554/live"):
        assert redact_url(source) == source
