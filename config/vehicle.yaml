# A starting point for your own vehicle. docs/configuration.md lists every parameter.
/**:
  ros__parameters:
    frames:
      map: map
      base: base_link
    vehicle:
      length_m: 4.6
      width_m: 1.85
      rear_overhang_m: 0.95
    # Cameras are found by type. Name them if there are others on the graph:
    # cameras:
    #   topics: [/camera/front/image_raw, /camera/left/image_raw]
    # Or take one ready-stitched view instead:
    # view:
    #   metres_per_pixel: 0.02
    #   origin_px: [299.5, 370.0]
    predictor:
      manoeuvre: reverse_in
