# Only the stable ABI is used, so one build serves Python 3.10 and later.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
set(package ${PROJECT_BINARY_DIR}/python/cuwhy)

Python_add_library(python_native MODULE native/module.c native/copy.c)
target_compile_definitions(python_native PRIVATE Py_LIMITED_API=0x030A0000)
target_compile_options(python_native PRIVATE -Wno-unused-parameter)
target_link_libraries(python_native PRIVATE libcuwhy)
set_target_properties(python_native PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")
if(NOT SKBUILD)
  # CMake's own path for the build tree ends in an empty entry, which is the current directory.
  set_target_properties(python_native PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                        INSTALL_RPATH "$ORIGIN/../../lib")
endif()

install(TARGETS python_native LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
if(CUWHY_DEVELOP)
  # With these, build/python can be put on PYTHONPATH.
  file(MAKE_DIRECTORY ${package})
  file(GLOB sources CONFIGURE_DEPENDS cuwhy/*.py)
  foreach(path ${sources} ${PROJECT_BINARY_DIR}/bin)
    get_filename_component(name ${path} NAME)
    file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
  endforeach()
endif()
