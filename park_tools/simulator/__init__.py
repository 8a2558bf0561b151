"""A ray-cast car park, seen by the fisheye cameras of a moving vehicle."""
