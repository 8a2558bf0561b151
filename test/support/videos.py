"""Writes video files for tests."""

import cv2


def write_video(path, images, frame_rate_hz, codec="MJPG"):
    size = images[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter_fourcc(*codec), frame_rate_hz, size)
    assert writer.isOpened()
    for image in images:
        writer.write(image.copy())  # OpenCV 4.6 reads past the end of a cropped array
    writer.release()
    return path
