# These programs run on the fake driver and on a real one: only libcuwhy is on their run path.
foreach(name allocation_cases allocation_failures allocation_overhead random_allocations)
  add_executable(${name} ${name}.c buffer.c)
  target_include_directories(${name} PRIVATE ..)
  target_link_libraries(${name} PRIVATE copy_fixture ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../lib")
endforeach()
target_sources(allocation_cases PRIVATE blocking_cases.c)
