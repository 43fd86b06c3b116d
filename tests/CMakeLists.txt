find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp unit/*.cpp e2e/*.cpp faults/*.cpp fuzz/*.cpp)
add_executable(tq_tests ${sources})
target_include_directories(tq_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tq_tests PRIVATE tq_core GTest::gtest_main nlohmann_json::nlohmann_json)
target_compile_definitions(tq_tests PRIVATE TQ_BINARY_DIR="${PROJECT_BINARY_DIR}"
                                            TQ_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Tests spend their time waiting for other processes, so optimizing them only slows the build.
target_compile_options(tq_tests PRIVATE -O0)
add_dependencies(tq_tests tq)
gtest_discover_tests(tq_tests NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)

add_executable(tq_latency EXCLUDE_FROM_ALL bench/latency.cpp)
target_link_libraries(tq_latency PRIVATE tq_core)
