# Signs one enclave for each size class.
string(REGEX MATCHALL "[^,; \t\r\n]+" ladder "${TEEMS_SGX_LADDER}")
if(NOT ladder)
  set(default_ladder "${PROJECT_SOURCE_DIR}/../pyteems/_sgx/ladder.txt")
  file(STRINGS "${default_ladder}" ladder REGEX "^[0-9]")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${default_ladder}")
endif()
list(REMOVE_DUPLICATES ladder)
foreach(class IN LISTS ladder)
  if(NOT class MATCHES "^([1-9][0-9]*):([1-9][0-9]*)$" OR CMAKE_MATCH_1 LESS 2
     OR CMAKE_MATCH_1 GREATER 524288 OR CMAKE_MATCH_2 GREATER 256)
    message(FATAL_ERROR "TEEMS_SGX_LADDER has '${class}'. A class is 2 to 524288 MiB of heap, a "
                        "colon and 1 to 256 thread slots, such as 384:64.")
  endif()
endforeach()
message(STATUS "SGX backends: sgx-sim and sgx, with the size classes ${ladder}")

if(NOT TEEMS_SGX_KEY)
  # Nothing trusts the signer, so a key that lives only in the build folder serves as well.
  set(TEEMS_SGX_KEY "${sgx_binary}/development-key.pem")
  if(NOT EXISTS "${TEEMS_SGX_KEY}")
    execute_process(COMMAND openssl genrsa -3 -out "${TEEMS_SGX_KEY}" 3072 ERROR_QUIET)
  endif()
  if(NOT EXISTS "${TEEMS_SGX_KEY}")
    message(FATAL_ERROR "Cannot make a development key. Install openssl, or set TEEMS_SGX_KEY.")
  endif()
elseif(NOT IS_ABSOLUTE "${TEEMS_SGX_KEY}" OR NOT EXISTS "${TEEMS_SGX_KEY}")
  message(FATAL_ERROR "TEEMS_SGX_KEY is ${TEEMS_SGX_KEY}, which is not the full path of a file.")
endif()

function(teems_sign_ladder backend)
  set(image "${sgx_binary}/${backend}-image.so")
  add_custom_command(OUTPUT "${image}" VERBATIM
    COMMAND "${CMAKE_STRIP}" -o "${image}" $<TARGET_FILE:${backend}-enclave>
    DEPENDS ${backend}-enclave)
  foreach(class IN LISTS ladder)
    string(REPLACE ":" ";" class "${class}")
    list(GET class 0 heap_mib)
    list(GET class 1 threads)
    math(EXPR heap_bytes "${heap_mib} << 20" OUTPUT_FORMAT HEXADECIMAL)
    set(stem "${sgx_binary}/${backend}-${heap_mib}m-${threads}t")
    configure_file("${sgx_source}/enclave.xml.in" "${stem}.xml" @ONLY)
    add_custom_command(OUTPUT "${stem}.signature" VERBATIM
      COMMAND Python::Interpreter "${sgx_source}/sign.py" "${sdk}/bin/x64/sgx_sign"
              "${TEEMS_SGX_KEY}" "${stem}.xml" "${image}" "${stem}.signature"
      DEPENDS "${sgx_source}/sign.py" "${TEEMS_SGX_KEY}" "${stem}.xml" "${image}")
    list(APPEND signatures "${stem}.signature")
  endforeach()
  add_custom_target(${backend}-ladder ALL DEPENDS ${signatures})
  install(FILES "${image}" ${signatures} DESTINATION ${sgx_built})
endfunction()
