# Parameters of diagnostic_aggregator for a vehicle. Each analyzer matches the status of one node, in any namespace.
# That status includes the problems of its cameras, and turns stale 5 s after the node stops.
analyzers:
  ros__parameters:
    path: Parking
    slot_detector:
      type: diagnostic_aggregator/GenericAnalyzer
      path: Detector
      regex: [".*/slot_detector"]
      timeout: 5.0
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
