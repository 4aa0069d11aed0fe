# The extension pyteems._core, and the program that audits it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

# What `teems bench` measures against.
teems_sources(sources bench)
add_library(teems_bench STATIC ${sources})
target_link_libraries(teems_bench PUBLIC teems_platform)

teems_sources(sources host)
add_library(teems_host STATIC ${sources})
target_link_libraries(teems_host PUBLIC teems_api)

teems_sources(sources bindings)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE teems_api teems_bench teems_host teems_swarm)
# No loop over messages lives in the bindings, and they compile much faster so.
target_compile_options(_core PRIVATE -O1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Distributions build static libraries for executables: they link here only once hidden.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,noexecstack)
endif()
install(TARGETS _core LIBRARY DESTINATION pyteems)

# What an engine is compiled and linked against, on demand.
set(sdk_folder pyteems/_engines/built)
install(CODE "file(REMOVE_RECURSE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${sdk_folder}\")")
install(FILES $<TARGET_FILE:teems_trusted> DESTINATION ${sdk_folder})
install(DIRECTORY oblivious crypto enclave engines DESTINATION ${sdk_folder}
        FILES_MATCHING PATTERN *.hpp)
install(FILES platform/engine_entry.hpp platform/engine_loader.hpp
        DESTINATION ${sdk_folder}/platform)
include(cmake/audit.cmake)
