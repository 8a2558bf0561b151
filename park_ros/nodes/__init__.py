"""The ROS nodes. Each converts its input messages, calls one stage of the pipeline, and publishes the result."""
