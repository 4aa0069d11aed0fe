# libteems, its header, and what CMake and pkg-config find them by. See docs/c-api.md.
include(GNUInstallDirs)
file(STRINGS api/teems.h abi_version REGEX "^#define TEEMS_ABI_VERSION")
string(REGEX REPLACE "[^0-9]" "" abi_version "${abi_version}")

teems_sources(sources api)
add_library(teems_api STATIC ${sources})
target_link_libraries(teems_api PUBLIC teems_platform)

add_library(teems SHARED $<TARGET_OBJECTS:teems_api>)
set_target_properties(teems PROPERTIES SOVERSION 1 VERSION 1.${abi_version} LINKER_LANGUAGE CXX)
target_link_libraries(teems PRIVATE teems_platform)
target_include_directories(teems INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/api>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(teems PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/api/exports.lds
                    LINKER:--exclude-libs,ALL LINKER:--no-undefined LINKER:-z,noexecstack)

file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
configure_file(api/teems.pc.in teems.pc @ONLY)

# The Python package has the same objects inside its extension, and ships none of these.
set(component COMPONENT libteems)
if(TEEMS_PYTHON)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()
install(TARGETS teems EXPORT teems LIBRARY ${component})
install(FILES api/teems.h TYPE INCLUDE ${component})
install(FILES ${PROJECT_BINARY_DIR}/teems.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        ${component})
install(EXPORT teems FILE teemsConfig.cmake NAMESPACE teems::
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/teems ${component})
