# The program behind `teems audit`. It links the same objects as the extension, so that the audit
# judges the machine code that users run.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Line tables change no instruction. valgrind 3.19 cannot read Clang's DWARF 5.
  set(line_tables -gdwarf-4 -g1)
  target_compile_options(teems_trusted PRIVATE ${line_tables})
  target_compile_options(teems_registered PRIVATE ${line_tables})
  target_link_options(_core PRIVATE LINKER:--strip-debug)

  teems_sources(sources audit)
  add_executable(audit_driver ${sources})
  set_target_properties(audit_driver PROPERTIES OUTPUT_NAME driver.bin)
  target_compile_options(audit_driver PRIVATE -O1 ${line_tables})
  target_link_libraries(audit_driver PRIVATE teems_swarm)
  target_link_options(audit_driver PRIVATE -pie LINKER:-z,noexecstack)
  # Not as a target, which a wheel would strip of the symbols and lines that the audit reads.
  install(PROGRAMS $<TARGET_FILE:audit_driver> DESTINATION pyteems/_audit)
  # The audit also reads and compiles the source of the engines from TEEMS_ENGINES.
  foreach(file IN LISTS own_engines)
    file(SHA256 "${file}" hash)
    install(FILES "${file}" DESTINATION ${sdk_folder}/engines/${hash})
  endforeach()
endif()
