set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(GLOB_RECURSE lua_files CONFIGURE_DEPENDS queue/lua/*)
add_custom_command(
  OUTPUT ${generated}/queue/scripts.h
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${generated}/queue/scripts.h
          -P ${CMAKE_CURRENT_SOURCE_DIR}/queue/lua/embed.cmake
  DEPENDS ${lua_files} queue/keys.h
  VERBATIM)
add_custom_target(tq_scripts DEPENDS ${generated}/queue/scripts.h)

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(tq_core STATIC ${sources})
add_dependencies(tq_core tq_scripts)
target_precompile_headers(tq_core PRIVATE ${common_headers})
target_include_directories(tq_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# Only OpenSSL's headers are used: the library is loaded when a URL asks for TLS.
target_include_directories(tq_core SYSTEM PRIVATE ${generated} ${HIREDIS_INCLUDE_DIR}
                                                  ${OPENSSL_INCLUDE_DIR})
target_link_libraries(tq_core PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json ${HIREDIS_LIBRARY}
                                      ${CMAKE_DL_LIBS})
target_link_libraries(tq_core PUBLIC Threads::Threads)
set_source_files_properties(cli/command_line.cpp
                            PROPERTIES COMPILE_DEFINITIONS TQ_VERSION="${PROJECT_VERSION}")

add_executable(tq main.cpp)
target_link_libraries(tq PRIVATE tq_core)
if(NOT TQ_SANITIZE)
  # Loading shared libraries would be most of the time that one push takes.
  target_link_options(tq PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections,--as-needed)
endif()
