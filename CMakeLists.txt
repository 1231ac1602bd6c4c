cmake_minimum_required(VERSION 3.20)
project(tfcc VERSION 0.1.0 LANGUAGES C)

option(TFCC_WERROR "Treat warnings as errors" OFF)
option(TFCC_TESTS "Build the tests, if Criterion is found" ON)
option(TFCC_CROSS "Also carry a runtime for AArch64; needs scripts/setup.sh cross" OFF)
set(TFCC_SANITIZE "" CACHE STRING "Sanitizers for tfcc and its programs: address,undefined or thread")

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
                    -Wformat=2 -Wvla -Wundef -ffp-contract=off -ffunction-sections -fdata-sections)
if(CMAKE_C_COMPILER_ID MATCHES Clang) # these two object to ordinary C
  add_compile_options(-Wno-missing-field-initializers -Wno-enum-float-conversion)
endif()
add_link_options(LINKER:--as-needed)
if(TFCC_WERROR)
  add_compile_options(-Werror)
endif()
if(TFCC_SANITIZE)
  add_compile_options(-fsanitize=${TFCC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      -O1 -g1)
  add_link_options(-fsanitize=${TFCC_SANITIZE})
endif()

# What scripts/setup.sh installed without root. An RPATH, unlike a RUNPATH, also serves the
# libraries that those libraries need. conda-forge's compiler knows neither Debian's folders nor
# the newer C library that Debian's shared libraries will find when they run.
if(NOT STATIC_LLVM AND
   (EXISTS ${PROJECT_SOURCE_DIR}/.deps/conda OR EXISTS ${PROJECT_SOURCE_DIR}/.deps/debian))
  set(CMAKE_LIBRARY_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/conda
       ${PROJECT_SOURCE_DIR}/.deps/debian/usr)
  set(CMAKE_BUILD_RPATH ${PROJECT_SOURCE_DIR}/.deps/debian/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  add_link_options(LINKER:--disable-new-dtags LINKER:--allow-shlib-undefined)
endif()

find_package(Threads REQUIRED)
include(scripts/cmake/targets.cmake)

add_subdirectory(runtime)
if(RUNTIME_ONLY) # see scripts/cmake/cross.cmake
  return()
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "")
enable_language(CXX) # for one file, which calls lld
add_subdirectory(ir)
add_subdirectory(codegen)
add_subdirectory(compiler)
include(scripts/cmake/install.cmake)
if(TFCC_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
