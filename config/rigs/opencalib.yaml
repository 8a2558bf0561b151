# For OpenCalib's SurroundCameraCalib files. Their extrinsics start from a camera that looks straight down on the
# vehicle, in units of their own. These values suit its OCam sample; its poses are only rough, so run `park calibrate`.
/**:
  ros__parameters:
    rig:
      all:
        metres_per_unit: 0.48
        position_m: [1.68, 0.0, 3.08]
        rpy_deg: [180.0, 0.0, -90.0]
