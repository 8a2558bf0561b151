cmake_minimum_required(VERSION 3.20)
project(valet_parking)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(nav_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS action/*.action msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces}
  DEPENDENCIES builtin_interfaces geometry_msgs nav_msgs std_msgs)

foreach(package park_core park_perception park_predict park_io park_pipeline park_ros park_tools)
  ament_python_install_package(${package})
endforeach()

# The bag writer reads the message definitions at run time.
install(DIRECTORY msg DESTINATION ${PYTHON_INSTALL_DIR}/park_ros)

function(install_executable name module)
  # With --symlink-install the installed file is a link to this one, so it must be executable itself.
  configure_file(scripts/executable.py.in executables/${name} @ONLY
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/executables/${name} DESTINATION lib/${PROJECT_NAME})
endfunction()
foreach(node slot_detector slot_mapper availability_predictor lot_camera)
  install_executable(${node} park_ros.nodes.${node})
endforeach()
install_executable(park park_tools.cli)

install(DIRECTORY config launch rviz DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
