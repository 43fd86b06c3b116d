find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
include(GoogleTest)

# These are preloaded, also into the installed server, which has no sanitizer's runtime.
foreach(name clock_offset roomy_pipe)
  add_library(tq_${name} MODULE support/preload/${name}.cpp)
  target_compile_options(tq_${name} PRIVATE -fno-sanitize=all)
  target_link_options(tq_${name} PRIVATE -fno-sanitize=all)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp e2e/*.cpp faults/*.cpp fuzz/*.cpp)
add_executable(tq_tests ${sources})
target_include_directories(tq_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tq_tests PRIVATE tq_core GTest::gtest_main nlohmann_json::nlohmann_json
                                       OpenSSL::Crypto)
target_compile_definitions(tq_tests PRIVATE TQ_BINARY_DIR="${PROJECT_BINARY_DIR}"
                                            TQ_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                            TQ_CLOCK_LIBRARY="$<TARGET_FILE:tq_clock_offset>")
set_property(SOURCE e2e/output_test.cpp PROPERTY COMPILE_DEFINITIONS
             TQ_ROOMY_PIPE_LIBRARY="$<TARGET_FILE:tq_roomy_pipe>")
# Tests spend their time waiting for other processes, so optimizing them only slows the build.
target_compile_options(tq_tests PRIVATE -O0)
target_precompile_headers(tq_tests PRIVATE ${common_headers} <filesystem> <gtest/gtest.h>)
add_dependencies(tq_tests tq tq_clock_offset tq_roomy_pipe)
gtest_discover_tests(tq_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)

add_executable(tq_latency EXCLUDE_FROM_ALL bench/latency.cpp)
target_link_libraries(tq_latency PRIVATE tq_core)

find_package(Threads REQUIRED)
add_executable(tq_link EXCLUDE_FROM_ALL bench/link.cpp)
target_link_libraries(tq_link PRIVATE Threads::Threads)

add_subdirectory(simulation)
