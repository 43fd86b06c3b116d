cmake_minimum_required(VERSION 3.22)
project(tq VERSION 3.0.0 DESCRIPTION "Prioritized task queues on Redis" LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(TQ_TESTS "Build the tests and the benchmark" OFF)
option(TQ_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(TQ_WERROR "Treat warnings as errors" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Without these, a 32-bit build cannot open a file of over 2 GiB, nor name a time after 2038.
add_compile_definitions(_FILE_OFFSET_BITS=64 _TIME_BITS=64)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wsign-conversion
                    -Wold-style-cast -Wnon-virtual-dtor -Woverloaded-virtual
                    -fstack-protector-strong -ffunction-sections -fdata-sections)
if(TQ_WERROR)
  add_compile_options(-Werror)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports overlaps in std::string that cannot happen (GCC bug 105329).
  add_compile_options(-Wno-restrict)
  # On ARM, GCC notes each call whose convention differs from that of a much older GCC.
  add_compile_options(-Wno-psabi)
endif()
if(TQ_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                      -D_GLIBCXX_ASSERTIONS -Wno-maybe-uninitialized)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)
find_path(HIREDIS_INCLUDE_DIR hiredis/read.h REQUIRED)
find_library(HIREDIS_LIBRARY NAMES libhiredis.a hiredis REQUIRED)

# Parsing these again for each file would be a third of the build's time.
set(common_headers <algorithm> <chrono> <deque> <functional> <list> <map> <memory> <memory_resource>
                   <optional> <random> <set> <span> <string> <variant> <vector>)

add_subdirectory(src)
if(TQ_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(GNUInstallDirs)
install(TARGETS tq)
install(FILES man/tq.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES completions/tq.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME tq)
install(FILES completions/tq.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh has a folder of its own for packages.
install(CODE "string(REPLACE /usr/share/zsh/site-functions /usr/share/zsh/vendor-completions
                     zsh_folder \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/zsh/site-functions\")
              file(INSTALL \"${PROJECT_SOURCE_DIR}/completions/_tq\" DESTINATION \"\${zsh_folder}\")")
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Installs the licence notice of a library that is linked in. Only the headers' own prefix is
# searched, since another copy of the library may have another notice. A build can do without the
# notice, but a package cannot.
function(install_notice library include_folders debian_package)
  string(TOUPPER TQ_${library}_NOTICE notice)
  list(TRANSFORM include_folders APPEND /../share OUTPUT_VARIABLE shares)
  find_file(${notice} doc/${debian_package}/copyright PATHS ${shares} NO_DEFAULT_PATH
            NO_CMAKE_FIND_ROOT_PATH DOC "The licence notice of ${library}")
  if(${notice})
    file(REAL_PATH "${${notice}}" source)
    install(FILES "${source}" DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices RENAME ${library})
  else()
    file(APPEND ${CPACK_PROJECT_CONFIG_FILE} "message(FATAL_ERROR \"A package needs the licence "
                "notice of ${library}; configure with -D${notice}=FILE\")\n")
  endif()
endfunction()

set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_BINARY_DIR}/missing_notices.cmake)
file(WRITE ${CPACK_PROJECT_CONFIG_FILE} "")
get_target_property(cli11_headers CLI11::CLI11 INTERFACE_INCLUDE_DIRECTORIES)
get_target_property(json_headers nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
install_notice(hiredis "${HIREDIS_INCLUDE_DIR}" libhiredis-dev)
install_notice(CLI11 "${cli11_headers}" libcli11-dev)
install_notice(nlohmann_json "${json_headers}" nlohmann-json3-dev)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The tq maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Pushes, pops and watches plain Redis lists from shell scripts and cron,\n\
and keeps each task on the server until it is done.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Loaded or started at run time, where dpkg-shlibdeps cannot see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libssl3 | libssl3t64")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, redis-server | valkey-server")
include(CPack)
