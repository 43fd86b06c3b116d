# The sanitizers do not follow a switch of stacks, and a 32-bit libc has other names for the calls
# that system.cpp replaces.
if(TQ_SANITIZE OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  return()
endif()

add_library(tq_set_clock MODULE ../support/preload/set_clock.cpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp checks/*.cpp)
add_executable(tq_simulation ${sources} ../support/process.cpp ../support/server.cpp)
target_include_directories(tq_simulation PRIVATE ..)
target_link_libraries(tq_simulation PRIVATE tq_core GTest::gtest_main)
target_compile_definitions(tq_simulation PRIVATE TQ_BINARY_DIR="${PROJECT_BINARY_DIR}"
                                                 TQ_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                                 TQ_CLOCK_LIBRARY="$<TARGET_FILE:tq_set_clock>")
target_compile_options(tq_simulation PRIVATE -O1)
target_precompile_headers(tq_simulation PRIVATE ${common_headers} <filesystem>)
foreach(call connect send read shutdown close ppoll sigtimedwait getentropy getpid uname
             _ZNSt6chrono3_V212steady_clock3nowEv _ZNSt6chrono3_V212system_clock3nowEv)
  target_link_options(tq_simulation PRIVATE LINKER:--wrap=${call})
endforeach()
add_dependencies(tq_simulation tq_set_clock)
gtest_discover_tests(tq_simulation NO_PRETTY_VALUES DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)

# The scripts build tq_tests, and then run every test.
add_dependencies(tq_tests tq_simulation)
