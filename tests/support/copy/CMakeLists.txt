# These programs run on the fake driver and on a real one: only libcuwhy is on their run path.
add_library(copy_fixture STATIC fixture.c)
target_include_directories(copy_fixture PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(copy_fixture PUBLIC libcuwhy cuda_headers fake_cuda pthread m)
cuda_embed(copy_fixture fixture_image fixture.cu)

foreach(name random_copies copy_cases deferred_copies checkpoint_copies)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE copy_fixture ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../lib")
endforeach()

add_library(staging_module MODULE staging_module.c)
# With a sanitizer, Clang would call the sanitizer's own function instead of memcpy.
target_compile_options(staging_module PRIVATE -fno-builtin)
set_target_properties(staging_module PROPERTIES C_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(checkpoint_copies staging_module)
