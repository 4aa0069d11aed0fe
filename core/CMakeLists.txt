cmake_minimum_required(VERSION 3.18)
project(teems LANGUAGES CXX)

option(TEEMS_TESTS "Build the GoogleTest binary, and make warnings errors" OFF)
option(TEEMS_IPSEC_MB "Use intel-ipsec-mb and BearSSL where both are installed" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra $<$<BOOL:${TEEMS_TESTS}>:-Werror>)
include_directories(${PROJECT_SOURCE_DIR})
include(cmake/sources.cmake)
find_package(Threads REQUIRED)

teems_sources(sources oblivious crypto enclave)
add_library(teems_trusted STATIC ${sources})
include(cmake/providers.cmake)

teems_sources(sources platform)
add_library(teems_platform STATIC ${sources})
target_link_libraries(teems_platform PUBLIC teems_trusted Threads::Threads ${CMAKE_DL_LIBS})

teems_sources(sources swarm)
add_library(teems_swarm STATIC ${sources})
target_link_libraries(teems_swarm PUBLIC teems_platform)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
teems_sources(sources bindings)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_link_libraries(_core PRIVATE teems_swarm)
# No loop over messages lives in the bindings, and they compile much faster so.
target_compile_options(_core PRIVATE -O1)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Distributions build static libraries for executables: they link here only once hidden.
  target_link_options(_core PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,noexecstack)
endif()
install(TARGETS _core LIBRARY DESTINATION pyteems)
include(cmake/audit.cmake)

include(cmake/sgx.cmake)

if(TEEMS_TESTS)
  find_package(GTest REQUIRED)
  teems_sources(sources ../tests/core)
  add_executable(core_tests ${sources})
  target_compile_options(core_tests PRIVATE -O1)
  target_link_libraries(core_tests PRIVATE teems_swarm GTest::gtest_main)

  teems_sources(sources ../tests/hostile)
  add_executable(hostile_tests ${sources})
  set_target_properties(hostile_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(hostile_tests PRIVATE -Og)
  target_link_libraries(hostile_tests PRIVATE teems_swarm GTest::gtest_main)
endif()
