# The sanitizer builds, which need Clang. Unity builds parse the standard headers only a few times.
cmake_minimum_required(VERSION 3.18)
project(teems_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
get_filename_component(core ../../core ABSOLUTE)
include_directories(${core})
add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer -Wall -Wextra -Werror)
find_package(Threads REQUIRED)

# The ciphers are libraries, which no sanitizer sees into.
file(GLOB ciphers CONFIGURE_DEPENDS ${core}/crypto/*_suite.cpp ${core}/crypto/batched_gcm.cpp
     ${core}/crypto/crypto.cpp)
add_library(teems_trusted STATIC ${ciphers} ${core}/platform/cpu.cpp)
set_target_properties(teems_trusted PROPERTIES UNITY_BUILD OFF)
set(TEEMS_IPSEC_MB ON)
include(${core}/cmake/providers.cmake)

file(GLOB primitives CONFIGURE_DEPENDS ${core}/oblivious/*.cpp)
list(FILTER primitives EXCLUDE REGEX "_avx")
list(APPEND primitives portable_only.cpp)
file(GLOB protocol CONFIGURE_DEPENDS ${core}/enclave/*.cpp ${core}/engines/*.cpp
     ${core}/channels/*.cpp)
list(APPEND protocol ${core}/crypto/noise.cpp ${core}/crypto/generator.cpp)
set(host ${core}/platform/native.cpp ${core}/platform/helper_threads.cpp ../hostile/world.cpp
         ../hostile/fleet.cpp)
file(GLOB swarm CONFIGURE_DEPENDS ${core}/swarm/*.cpp)

# A unity build is one object, so the engines and channels are linked with the rest.
# Only the code that branches on its input steers the fuzzers.
set(checks -fsanitize=address,undefined -fno-sanitize-recover=all)
add_library(unsteered OBJECT ${primitives})
add_library(checked STATIC ${protocol} ${host} $<TARGET_OBJECTS:unsteered>)
# These checks on every pointer cost most of the compile time, and add little to AddressSanitizer's.
list(APPEND checks -fno-sanitize=null,object-size,pointer-overflow,vptr)
target_compile_options(unsteered PRIVATE ${checks} -fno-sanitize=alignment)
target_compile_options(checked PUBLIC ${checks} -fsanitize=fuzzer-no-link)
target_compile_definitions(checked PUBLIC TEEMS_RED_ZONES)
target_link_libraries(checked PUBLIC teems_trusted Threads::Threads)
target_link_options(checked PUBLIC ${checks} -fsanitize=fuzzer)
add_executable(fuzz_parsers parsers.cpp ${swarm})
add_executable(fuzz_ecalls ecalls.cpp)
target_link_libraries(fuzz_parsers PRIVATE checked)
target_link_libraries(fuzz_ecalls PRIVATE checked)

add_executable(threads threads.cpp ${primitives} ${protocol} ${host} ../hostile/model.cpp)
target_compile_options(threads PRIVATE -fsanitize=thread)
target_link_options(threads PRIVATE -fsanitize=thread)
target_link_libraries(threads PRIVATE teems_trusted Threads::Threads)
