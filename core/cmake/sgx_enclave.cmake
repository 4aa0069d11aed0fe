# Compiles the trusted code against the SDK's libraries alone, and links it for each mode.

# The ciphers' headers are copied out, as their own folder also holds the system's C library.
file(GLOB cipher_headers "${IPSEC_MB_HEADERS}/intel-ipsec-mb.h" "${BEARSSL_HEADERS}/bearssl*.h")
file(COPY ${cipher_headers} DESTINATION "${sgx_binary}/ciphers" FOLLOW_SYMLINK_CHAIN)
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=include
                OUTPUT_VARIABLE intrinsics OUTPUT_STRIP_TRAILING_WHITESPACE)

teems_sources(sources oblivious crypto enclave)
list(APPEND sources ${registered_sources})
# An engine that hides nothing has this in its file's name, and goes only into the simulation.
set(insecure_sources ${sources})
list(FILTER insecure_sources INCLUDE REGEX "/insecure[^/]*$")
list(REMOVE_ITEM sources ${insecure_sources})
add_library(sgx_core OBJECT ${sources})
add_library(sgx_insecure OBJECT ${insecure_sources})
# Linters see these files once, as the native build compiles them.
set_target_properties(sgx_core sgx_insecure PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
teems_sources(sources platform/sgx/trusted)
add_library(sgx_edge OBJECT ${sources} "${sgx_binary}/teems_t.c")

foreach(target sgx_core sgx_insecure sgx_edge)
  target_compile_definitions(${target} PRIVATE TEEMS_WITH_IPSEC_MB)
  target_include_directories(${target} SYSTEM PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${sdk}/include/libcxx>" "${sdk}/include/tlibc" "${sdk}/include"
    "${sgx_binary}" "${sgx_binary}/ciphers")
  target_compile_options(${target} PRIVATE
    -nostdinc "-idirafter${intrinsics}" -fvisibility=hidden -fstack-protector-strong
    -ffunction-sections -fdata-sections ${lvi_flags}
    -Wno-array-bounds  # GCC misreads the SDK's std::function. The native build still warns.
    -g1  # Line tables for the audit. They change no instruction, and are stripped before signing.
    # No folder's name may reach the measurement.
    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}=core" "-ffile-prefix-map=${PROJECT_BINARY_DIR}=build"
    "-ffile-prefix-map=${sdk}=sdk")
endforeach()
# Only a real call of memcpy guards the host's memory. The edge copies through copy_in and copy_out.
target_compile_options(sgx_core PRIVATE -mmemcpy-strategy=libcall:-1:noalign)

list(TRANSFORM sdk_library_folders PREPEND -L OUTPUT_VARIABLE search_flags)
list(GET sdk_library_folders 0 linked)

function(teems_link_enclave backend suffix)
  add_executable(${backend}-enclave $<TARGET_OBJECTS:sgx_core> $<TARGET_OBJECTS:sgx_edge>)
  set_target_properties(${backend}-enclave PROPERTIES
    SUFFIX .so RUNTIME_OUTPUT_DIRECTORY sgx LINK_DEPENDS "${sgx_source}/exports.lds")
  target_link_options(${backend}-enclave PRIVATE -nostdlib -pie ${search_flags}
    LINKER:--no-undefined,-Bstatic,-Bsymbolic,--export-dynamic,--gc-sections,--build-id=none
    LINKER:--entry=enclave_entry,--defsym=__ImageBase=0,--wrap=memcpy,--wrap=memset
    LINKER:-z,relro,-z,now,-z,noexecstack "LINKER:--version-script=${sgx_source}/exports.lds")
  target_link_libraries(${backend}-enclave PRIVATE
    -Wl,--whole-archive -lsgx_trts${suffix} -Wl,--no-whole-archive
    ${IPSEC_MB_LIBRARY} ${BEARSSL_LIBRARY}
    -Wl,--start-group -lsgx_tstdc -lsgx_tcxx -lsgx_tcrypto -lsgx_tservice${suffix} -Wl,--end-group)
  if(backend STREQUAL "sgx")
    add_custom_command(TARGET sgx-enclave POST_BUILD VERBATIM
      COMMAND Python::Interpreter "${sgx_source}/scan.py" $<TARGET_FILE:sgx-enclave>
              "${linked}/libsgx_tcrypto.a" "${linked}/libsgx_tcxx.a" "${linked}/libsgx_tstdc.a")
  else()
    target_sources(${backend}-enclave PRIVATE $<TARGET_OBJECTS:sgx_insecure>)
  endif()
endfunction()
