# The extension pyteems._core, and the program that audits it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
teems_sources(sources bindings)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE teems_api teems_swarm)
# No loop over messages lives in the bindings, and they compile much faster so.
target_compile_options(_core PRIVATE -O1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Distributions build static libraries for executables: they link here only once hidden.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,noexecstack)
endif()
install(TARGETS _core LIBRARY DESTINATION pyteems)
include(cmake/audit.cmake)
