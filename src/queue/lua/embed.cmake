# Writes OUTPUT, a header with each of SCRIPTS and its SHA-1, from the files beside this one.

file(READ ${CMAKE_CURRENT_LIST_DIR}/common.lua common)
file(READ ${CMAKE_CURRENT_LIST_DIR}/holds.lua holds)
set(header "#pragma once\n#include \"redis/command.h\"\nnamespace tq::queue::scripts {\n")
foreach(name IN LISTS SCRIPTS)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${name}.lua body)
  string(REPLACE "-- uses holds.lua" "${holds}" body "${body}")
  # An error is returned, not raised, so that every server version words it the same way.
  set(source "${common}\nlocal ok, result = pcall(function()\n${body}\nend)
return ok and (result or 0) or {err = type(result) == 'table' and result.err or result}\n")
  string(REGEX REPLACE "(^|\n) *--[^\n]*" "" source "${source}")
  string(SHA1 sha1 "${source}")
  string(APPEND header
         "inline constexpr redis::Script ${name}{R\"lua(${source})lua\", \"${sha1}\"};\n")
endforeach()
file(WRITE ${OUTPUT} "${header}}\n")
