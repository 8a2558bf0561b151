"""The back end: loop closure, relocalisation and the pose graph."""
