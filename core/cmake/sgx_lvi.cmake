# Intel's two levels of mitigation against Load Value Injection (CVE-2020-0551): `cf` fences returns
# and indirect branches, and `load` every load. Sets the trusted code's flags and library folders.
string(STRIP "${TEEMS_SGX_LVI}" lvi)
string(TOLOWER "${lvi}" lvi)
set(lvi_flags -mindirect-branch-register -mfunction-return=thunk-extern -fcf-protection=none
              -fno-plt -Wa,-mlfence-before-ret=shl)
set(sdk_library_folders "${sdk}/lib64")
if(lvi STREQUAL "" OR lvi STREQUAL "off")
  set(lvi off)
  set(lvi_flags "")
elseif(lvi STREQUAL "cf")
  list(APPEND lvi_flags -Wa,-mlfence-before-indirect-branch=all)
elseif(lvi STREQUAL "load")
  list(APPEND lvi_flags -Wa,-mlfence-after-load=yes,-mlfence-before-indirect-branch=memory)
else()
  message(FATAL_ERROR "TEEMS_SGX_LVI is '${TEEMS_SGX_LVI}'. It may be off, cf or load.")
endif()

if(NOT lvi STREQUAL "off")
  set(mitigated "${sdk}/lib64/cve_2020_0551_${lvi}")
  if(NOT EXISTS "${mitigated}/libsgx_trts.a")
    message(FATAL_ERROR "TEEMS_SGX_LVI is ${lvi}, but this SDK has no libraries in ${mitigated}. "
                        "Install Intel's own package of it, which has them.")
  endif()
  # The simulator's libraries are in the plain folder only.
  list(PREPEND sdk_library_folders "${mitigated}")
endif()

file(CONFIGURE OUTPUT "${sgx_binary}/lvi.setting" CONTENT "${lvi}\n")
install(FILES "${sgx_binary}/lvi.setting" DESTINATION ${sgx_built})
