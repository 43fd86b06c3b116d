# Writes OUTPUT, a header with each script in this folder and its SHA-1. Two lines of a script's
# opening comment are read here:
#   -- keys: PART...     the keys that it gets for each queue, which queue_at() then gives by name
#   -- uses: LIBRARY...  files from lib/ to put before it, after lib/common.lua

# A script's first use sends its source, which should fit in the 14 KB that a new TCP connection may
# send at once. So this removes the library functions that nothing calls.
function(remove_unused_functions variable)
  set(text "${${variable}}")
  string(REGEX MATCHALL "\nlocal function [a-z_]+" definitions "${text}")
  list(REVERSE definitions)
  foreach(definition IN LISTS definitions)
    string(REPLACE "\nlocal function " "" name "${definition}")
    string(REGEX REPLACE "[^a-z_]" "  " words "${text}")
    string(REGEX MATCHALL " ${name} " mentions "${words}")
    list(LENGTH mentions count)
    if(count EQUAL 1)
      string(REGEX REPLACE "${definition}\\([^\n]*(\n( [^\n]*)?)*\nend" "" text "${text}")
    endif()
  endforeach()
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

file(GLOB scripts ${CMAKE_CURRENT_LIST_DIR}/*.lua)
set(header "#pragma once\n#include \"queue/keys.h\"\nnamespace tq::queue::scripts {\n")
foreach(path IN LISTS scripts)
  get_filename_component(name ${path} NAME_WE)
  file(READ ${path} body)

  string(REGEX MATCH "-- keys: ([a-z ]+)" found "${body}")
  string(REPLACE " " ";" parts "${CMAKE_MATCH_1}")
  set(fields "")
  set(count 0)
  foreach(part IN LISTS parts)
    math(EXPR count "${count} + 1")
    string(APPEND fields "${part} = KEYS[offset + ${count}],\n")
  endforeach()
  set(source "local QUEUE_KEYS = ${count}\nlocal function queue_at(offset) return {\n${fields}} end\n")

  set(libraries common)
  if(body MATCHES "-- uses: ([a-z ]+)")
    string(REPLACE " " ";" libraries "common ${CMAKE_MATCH_1}")
  endif()
  foreach(library IN LISTS libraries)
    file(READ ${CMAKE_CURRENT_LIST_DIR}/lib/${library}.lua text)
    string(APPEND source "${text}")
  endforeach()

  # An error is returned, not raised, so that every server version words it the same way.
  string(APPEND source "local ok, result = pcall(function()\n${body}end)\n"
         "return ok and (result or 0) or {err = error_text(result)}\n")
  string(REGEX REPLACE "\n *--[^\n]*" "" source "${source}")
  remove_unused_functions(source)
  cmake_path(REPLACE_FILENAME OUTPUT ${name}.lua OUTPUT_VARIABLE for_linter)
  file(WRITE ${for_linter} "${source}")
  string(REGEX REPLACE " ([=~<>]?=|[+*<>]) " "\\1" source "${source}")
  string(REGEX REPLACE "\n[\n ]+" "\n" source "${source}")
  string(SHA1 sha1 "${source}")
  list(JOIN parts "\", \"" quoted_parts)
  string(APPEND header "inline constexpr std::array<Part, ${count}> ${name}_parts{\"${quoted_parts}\"};\n"
         "inline constexpr Script ${name}{{R\"lua(${source})lua\", \"${sha1}\"}, ${name}_parts};\n")
endforeach()
file(WRITE ${OUTPUT} "${header}}\n")
