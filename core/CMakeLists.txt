cmake_minimum_required(VERSION 3.18)
project(teems LANGUAGES C CXX)

option(TEEMS_TESTS "Build the GoogleTest binary, and make warnings errors" OFF)
# pip and the Makefile name an interpreter. Without one, the build is libteems alone.
if(Python_EXECUTABLE)
  set(python_named ON)
endif()
option(TEEMS_PYTHON "Build the extension, the audit's driver and the SGX backends" ${python_named})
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
include(cmake/engines.cmake)
include(cmake/providers.cmake)

teems_sources(sources platform)
add_library(teems_platform STATIC ${sources})
target_link_libraries(teems_platform PUBLIC teems_trusted Threads::Threads ${CMAKE_DL_LIBS})

teems_sources(sources swarm)
add_library(teems_swarm STATIC EXCLUDE_FROM_ALL ${sources})
target_link_libraries(teems_swarm PUBLIC teems_platform)

include(cmake/library.cmake)
if(TEEMS_PYTHON)
  include(cmake/python.cmake)
  include(cmake/sgx.cmake)
endif()

if(TEEMS_TESTS)
  find_package(GTest REQUIRED)
  teems_sources(sources ../tests/core)
  add_executable(core_tests ${sources})
  target_compile_options(core_tests PRIVATE -O1)
  target_link_libraries(core_tests PRIVATE teems_swarm GTest::gtest_main)

  # The Python tests compile this against an installed copy. Here it is for the linters.
  add_library(c_sources OBJECT EXCLUDE_FROM_ALL ../tests/api/abi_test.c)
  target_link_libraries(c_sources PRIVATE teems)

  teems_sources(sources ../tests/hostile)
  add_executable(hostile_tests ${sources})
  set_target_properties(hostile_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(hostile_tests PRIVATE -Og)
  target_link_libraries(hostile_tests PRIVATE teems_swarm GTest::gtest_main)
endif()
