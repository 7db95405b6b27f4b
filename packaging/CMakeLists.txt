# The layout is fixed, and every path in it relative, so that an installed tree can be moved.
install(TARGETS cuwhy RUNTIME DESTINATION bin)
install(TARGETS libcuwhy EXPORT cuwhy LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cuwhy DESTINATION include)
install(FILES ../LICENSE ../README.md ../CHANGELOG.md DESTINATION share/doc/cuwhy)
install(DIRECTORY ../docs DESTINATION share/doc/cuwhy)

install(FILES prometheus/cuwhy-alerts.yml DESTINATION share/cuwhy OPTIONAL)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(cuwhyConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT cuwhy NAMESPACE cuwhy:: FILE cuwhyConfig.cmake DESTINATION lib/cmake/cuwhy)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cuwhyConfigVersion.cmake DESTINATION lib/cmake/cuwhy)
configure_file(cuwhy.pc.in cuwhy.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cuwhy.pc DESTINATION lib/pkgconfig)

add_custom_command(
  OUTPUT cuwhy.1 DEPENDS cuwhy cuwhy.1.in make-manual VERBATIM
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-manual $<TARGET_FILE:cuwhy> cuwhy.1)
add_custom_target(manual ALL DEPENDS cuwhy.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cuwhy.1 DESTINATION share/man/man1)
install(FILES cuwhy.bash DESTINATION share/bash-completion/completions RENAME cuwhy)
install(FILES cuwhy.zsh DESTINATION share/zsh/site-functions RENAME _cuwhy)

# The command's own libraries stay out of lib/, which is on the run path of users' programs.
set_target_properties(cuwhy PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/cuwhy")
# CMake would reserve room for that path with empty entries, which stand for the current directory.
if(NOT CMAKE_BUILD_RPATH)
  set_target_properties(cuwhy PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
endif()
install(CODE "set(copy_licenses [[${CMAKE_CURRENT_SOURCE_DIR}/copy-licenses]])"
        COMPONENT bundled EXCLUDE_FROM_ALL)
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:cuwhy> RESOLVED_DEPENDENCIES_VAR needed
       PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread)\\.so")
  foreach(library ${needed})
    file(REAL_PATH ${library} content)
    get_filename_component(soname ${library} NAME)
    file(INSTALL ${content} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/cuwhy RENAME ${soname})
    execute_process(COMMAND ${copy_licenses} ${content}
                    $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/cuwhy/licenses/${soname}
                    COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
]] COMPONENT bundled EXCLUDE_FROM_ALL)
