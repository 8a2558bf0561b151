# For homographies that each map to their own side of a common ground image, rotated so that the camera faces up.
# These values are for an image 1200 pixels wide and 1600 long, at 1 cm a pixel, with the vehicle at its centre.
/**:
  ros__parameters:
    rig:
      all: {metres_per_unit: 0.01}
      front: {centre_px: [600.0, 800.0], up_deg: 0.0}
      left: {centre_px: [800.0, 600.0], up_deg: 90.0}
      rear: {centre_px: [600.0, 800.0], up_deg: 180.0}
      right: {centre_px: [800.0, 600.0], up_deg: -90.0}
