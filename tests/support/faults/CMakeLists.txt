add_executable(fault_scenarios fault_scenarios.c)
target_link_libraries(fault_scenarios PRIVATE copy_fixture)
set_target_properties(fault_scenarios PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../lib")

add_library(own_preload SHARED own_preload.c)
target_link_libraries(own_preload PRIVATE cuda_headers ${CMAKE_DL_LIBS})
set_target_properties(own_preload PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(cpu_clock_outlier MODULE cpu_clock_outlier.c)
set_target_properties(cpu_clock_outlier PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(joins_while_loading MODULE joins_while_loading.c)
set_target_properties(joins_while_loading PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(fault_scenarios PROPERTIES ENABLE_EXPORTS ON)

foreach(name spool_workload window_workload)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE cuda_headers fake_cuda pthread ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
