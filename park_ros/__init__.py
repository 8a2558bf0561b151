"""All code that handles ROS messages. Only `nodes` and `launching` need ROS to be installed."""
