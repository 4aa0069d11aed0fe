# Engines and channels register themselves, so nothing refers to them: whatever links teems_trusted
# gets their objects. The archive has them too, for engines that are compiled on demand.
teems_sources(registered_sources engines channels)

# TEEMS_ENGINES in the environment lists more files, separated by colons. See docs/engines.md.
string(REPLACE ":" ";" own_engines "$ENV{TEEMS_ENGINES}")
foreach(file IN LISTS own_engines)
  if(NOT IS_ABSOLUTE "${file}" OR NOT EXISTS "${file}")
    message(FATAL_ERROR "TEEMS_ENGINES must list files by their absolute paths, not ${file}")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  get_filename_component(name "${file}" NAME)
  file(SHA256 "${file}" hash)
  # A copy, so that its folder's name cannot reach an enclave's measurement.
  set(copy "${PROJECT_BINARY_DIR}/engines/${hash}/${name}")
  configure_file("${file}" "${copy}" COPYONLY)
  set_source_files_properties("${copy}" PROPERTIES COMPILE_OPTIONS -Wno-error COMPILE_DEFINITIONS
                              "TEEMS_SOURCE_FILE=\"${name}\",\"${hash}\"")
  list(APPEND registered_sources "${copy}")
endforeach()

add_library(teems_registered OBJECT ${registered_sources})
target_sources(teems_trusted PRIVATE $<TARGET_OBJECTS:teems_registered>
                             INTERFACE $<TARGET_OBJECTS:teems_registered>)
