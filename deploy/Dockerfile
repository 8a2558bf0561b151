# From the repository's root: docker build -f deploy/Dockerfile -t valet_parking .
FROM ros:jazzy-ros-base
SHELL ["/bin/bash", "-c"]
WORKDIR /opt/valet_parking

COPY package.xml src/valet_parking/
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-pip \
    && rosdep update --rosdistro jazzy \
    && rosdep install --from-paths src --ignore-src --rosdistro jazzy --skip-keys rviz2 -y \
    && rm -rf /var/lib/apt/lists/*

# pip cannot uninstall libraries that apt installed, so it installs beside them. NumPy keeps the version that ROS uses.
COPY . src/valet_parking/
RUN pip install --no-cache-dir --break-system-packages --ignore-installed ./src/valet_parking \
        "numpy==$(python3 -c 'import numpy; print(numpy.__version__)')" \
    && source /opt/ros/jazzy/setup.bash \
    && colcon build --packages-select valet_parking \
    && rm -rf build log

# ros2 launch stops its nodes on SIGINT, but not on SIGTERM.
STOPSIGNAL SIGINT
ENTRYPOINT ["/bin/bash", "-c", "source /opt/valet_parking/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "--noninteractive", "valet_parking", "vehicle.launch.py", "config:=/config/vehicle.yaml"]
