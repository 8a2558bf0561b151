# Parameters of diagnostic_aggregator for a hub. Each analyzer matches the status of one node, in any namespace.
# That status includes the problems of its sources, and turns stale 5 s after the node stops.
analyzers:
  ros__parameters:
    path: Site
    slot_mapper:
      type: diagnostic_aggregator/GenericAnalyzer
      path: Mapper
      regex: [".*/slot_mapper"]
      timeout: 5.0
    availability_predictor:
      type: diagnostic_aggregator/GenericAnalyzer
      path: Predictor
      regex: [".*/availability_predictor"]
      timeout: 5.0
    # Remove this one from a site without lot cameras.
    lot_camera:
      type: diagnostic_aggregator/GenericAnalyzer
      path: Cameras
      regex: [".*/lot_camera"]
      timeout: 5.0
