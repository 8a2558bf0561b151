# Additions to Nav2's parameters, for the default vehicle. docs/nav2.md explains them.
docking_server:
  ros__parameters:
    dock_database: docks.yaml  # from `park export`; give its full path
    dock_backwards: true  # Jazzy; later releases let it override dock_direction. false for nose_in
    dock_approach_timeout: 90.0
    dock_plugins: [parking_slot]
    parking_slot:
      plugin: opennav_docking::SimpleNonChargingDock
      dock_direction: backward  # Kilted and later. forward for predictor.manoeuvre: nose_in
      docking_threshold: 0.1
      staging_x_offset: -5.3
      staging_yaw_offset: 3.14159  # 0.0 for nose_in
      use_external_detection_pose: true  # remap detected_dock_pose to /parking/dock_pose
      external_detection_timeout: 1.0
      # Nav2's defaults for these five suit an AprilTag in a camera's optical frame.
      external_detection_translation_x: 0.0
      external_detection_translation_y: 0.0
      external_detection_rotation_roll: 0.0
      external_detection_rotation_pitch: 0.0
      external_detection_rotation_yaw: 0.0

costmap_filter_info_server:
  ros__parameters:
    type: 0
    filter_info_topic: /costmap_filter_info
    mask_topic: /parking/keepout_mask
    base: 0.0
    multiplier: 1.0

global_costmap:
  global_costmap:
    ros__parameters:
      footprint: "[[-0.95, -0.925], [3.65, -0.925], [3.65, 0.925], [-0.95, 0.925]]"
      # In a rolling window, the static layer updates every cell in every cycle. The filter alone misses changes.
      rolling_window: true
      width: 120
      height: 120
      resolution: 0.1
      # The filter is listed here, and not under `filters`, so that it runs before inflation.
      plugins: [static_layer, obstacle_layer, keepout_filter, inflation_layer]
      static_layer:
        plugin: nav2_costmap_2d::StaticLayer
      keepout_filter:
        plugin: nav2_costmap_2d::KeepoutFilter
        filter_info_topic: /costmap_filter_info
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 3.8  # at least the distance from base_link to the farthest corner

local_costmap:
  local_costmap:
    ros__parameters:
      footprint: "[[-0.95, -0.925], [3.65, -0.925], [3.65, 0.925], [-0.95, 0.925]]"
      rolling_window: true
      width: 20
      height: 20
      resolution: 0.1
      # A static layer overwrites the layers before it, so it comes first.
      plugins: [keepout_layer, voxel_layer, inflation_layer]
      keepout_layer:
        plugin: nav2_costmap_2d::StaticLayer
        map_topic: /parking/keepout_mask
        map_subscribe_transient_local: true
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
        inflation_radius: 3.8
