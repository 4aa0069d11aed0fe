# With SGX_SDK in the environment, builds the backends sgx-sim and sgx. See docs/sgx.md.
set(sgx_built pyteems/_sgx/built)
# Enclaves of an earlier ladder or build must not be found beside this one's.
install(CODE "file(REMOVE_RECURSE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${sgx_built}\")")

set(sdk "$ENV{SGX_SDK}")
if(NOT sdk)
  message(STATUS "SGX backends: none, as SGX_SDK is not set")
  return()
endif()
if(NOT EXISTS "${sdk}/bin/x64/sgx_edger8r" OR NOT EXISTS "${sdk}/bin/x64/sgx_sign")
  message(FATAL_ERROR "SGX_SDK is ${sdk}, which has no bin/x64/sgx_edger8r and sgx_sign. Set it "
                      "to the installed SDK, such as /opt/intel/sgxsdk, or unset it.")
endif()
if(NOT (TEEMS_IPSEC_MB AND IPSEC_MB_LIBRARY AND BEARSSL_LIBRARY AND IPSEC_MB_HEADERS
        AND BEARSSL_HEADERS))
  message(FATAL_ERROR "The enclave's ciphers are missing. Install libipsec-mb-dev and "
                      "libbearssl-dev and leave TEEMS_IPSEC_MB on, or unset SGX_SDK.")
endif()
enable_language(C)

set(TEEMS_SGX_LADDER "" CACHE STRING "Size classes as MiB of heap:thread slots, such as 16:8,384:64")
set(TEEMS_SGX_KEY "" CACHE FILEPATH "The operator's signing key: RSA-3072 with exponent 3, in PEM")
set(TEEMS_SGX_LVI "" CACHE STRING "Mitigations of Load Value Injection: off, cf or load")
# A setting may also come from the environment, for pip.
foreach(setting TEEMS_SGX_LADDER TEEMS_SGX_KEY TEEMS_SGX_LVI)
  if(NOT ${setting})
    set(${setting} "$ENV{${setting}}")
  endif()
endforeach()

set(sgx_source "${PROJECT_SOURCE_DIR}/platform/sgx")
set(sgx_binary "${PROJECT_BINARY_DIR}/sgx")

# Generated now, so that a linter finds the headers before any build.
file(MAKE_DIRECTORY "${sgx_binary}/edger8r")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${sgx_source}/teems.edl")
execute_process(COMMAND "${sdk}/bin/x64/sgx_edger8r" "${sgx_source}/teems.edl"
                WORKING_DIRECTORY "${sgx_binary}/edger8r" RESULT_VARIABLE failure)
if(failure)
  message(FATAL_ERROR "${sdk}/bin/x64/sgx_edger8r failed: ${failure}")
endif()
foreach(name teems_t.c teems_t.h teems_u.c teems_u.h)
  # The copy keeps its time unless it differs, so configuring again signs nothing again.
  execute_process(COMMAND "${CMAKE_COMMAND}" -E copy_if_different edger8r/${name} ${name}
                  WORKING_DIRECTORY "${sgx_binary}")
endforeach()

include(cmake/sgx_lvi.cmake)
include(cmake/sgx_enclave.cmake)
include(cmake/sgx_signing.cmake)

teems_sources(sources platform/sgx/host)
add_library(sgx_host OBJECT ${sources} platform/helper_threads.cpp "${sgx_binary}/teems_u.c")
target_include_directories(sgx_host SYSTEM PRIVATE "${sgx_binary}" "${sdk}/include")

# `suffix` ends the names of the SDK's libraries for that mode.
function(teems_sgx_backend backend suffix)
  teems_link_enclave(${backend} "${suffix}")
  teems_sign_ladder(${backend})
  add_library(${backend}-runtime MODULE $<TARGET_OBJECTS:sgx_host>)
  set_target_properties(${backend}-runtime PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY sgx)
  # By flag, so that CMake adds no run path: lib64 holds only a stub of the hardware library.
  target_link_options(${backend}-runtime PRIVATE "-L${sdk}/lib64" LINKER:-Bsymbolic,--no-undefined)
  target_link_libraries(${backend}-runtime PRIVATE -lsgx_urts${suffix} Threads::Threads)
  install(TARGETS ${backend}-runtime LIBRARY DESTINATION ${sgx_built})
endfunction()

teems_sgx_backend(sgx-sim _sim)
teems_sgx_backend(sgx "")
# With its symbols, for the audit. Not as a target, which a wheel would strip.
install(FILES $<TARGET_FILE:sgx-sim-enclave> DESTINATION ${sgx_built})
# The old kind of run path also serves the libraries that Intel's simulator needs in turn.
target_link_options(sgx-sim-runtime PRIVATE "LINKER:--disable-new-dtags,-rpath,${sdk}/sdk_libs")
