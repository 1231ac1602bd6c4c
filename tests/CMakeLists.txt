find_library(CRITERION_LIBRARY criterion)
find_path(CRITERION_INCLUDE criterion/criterion.h)
if(NOT CRITERION_LIBRARY OR NOT CRITERION_INCLUDE)
  message(STATUS "No Criterion, so no tests; scripts/test.sh installs it")
  return()
endif()

tfcc_library(test_support support)
target_include_directories(test_support SYSTEM PUBLIC ${CRITERION_INCLUDE})
target_link_libraries(test_support PUBLIC tfcc_formats ${CRITERION_LIBRARY} m)
target_compile_definitions(test_support PUBLIC TFCC_PATH="${CMAKE_BINARY_DIR}/tfcc"
                           SOURCE_FOLDER="${PROJECT_SOURCE_DIR}" BUILD_FOLDER="${CMAKE_BINARY_DIR}")

# tfcc_suite(FOLDER LIBRARY...): the executable test_FOLDER, of all C files there but fixtures/.
function(tfcc_suite folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.c)
  list(FILTER sources EXCLUDE REGEX "/fixtures/")
  if(sources)
    add_executable(test_${folder} ${sources})
    target_link_libraries(test_${folder} PRIVATE test_support ${ARGN} test_support)
    add_test(NAME ${folder} COMMAND test_${folder})
  endif()
endfunction()

# Graphs that check both the gradients and the back ends.
tfcc_library(test_cases backend/cases)
target_link_libraries(test_cases PUBLIC tfcc_ir)
# Runs them on any device, against the interpreter.
tfcc_library(test_harness backend EXCEPT "/cases/")
target_link_libraries(test_harness PUBLIC test_cases test_support tfcc_compiler tfcc_runtime)

tfcc_suite(ir test_cases)
tfcc_suite(runtime tfcc_runtime)
tfcc_suite(compiler tfcc_compiler)
add_dependencies(test_compiler tfcc)
tfcc_suite(codegen test_harness)
target_link_options(test_codegen PRIVATE LINKER:--export-dynamic) # for codegen/cpu/matrix_unit.c
tfcc_suite(export test_harness)
target_sources(test_export PRIVATE compiler/interop/onnx/interpreted.c)
add_dependencies(test_export tfcc)
tfcc_suite(programs) # end to end: these run tfcc, and what it makes
add_dependencies(test_programs tfcc)
target_compile_definitions(test_programs PRIVATE CMAKE_COMMAND="${CMAKE_COMMAND}")
target_include_directories(test_programs PRIVATE ${CMAKE_BINARY_DIR}/include)

add_subdirectory(stand_in) # NVIDIA's libraries, imitated on the host
tfcc_suite(gpu test_harness)
target_include_directories(test_gpu PRIVATE ${CMAKE_BINARY_DIR}/include)
add_dependencies(test_gpu tfcc stand_in)
target_link_options(test_gpu PRIVATE LINKER:--disable-new-dtags,-rpath,${CMAKE_BINARY_DIR}/stand-in)
# The back end's tests for a real GPU, without the compiler: see scripts/gpu-check.sh.
add_executable(test_packed gpu/backend_test.c gpu/checking.c gpu/fixtures/packed.c
               backend/functions.c backend/harness.c)
target_link_libraries(test_packed PRIVATE test_cases test_support tfcc_runtime)

tfcc_suite(fuzz tfcc_compiler tfcc_runtime)
if(TFCC_SANITIZE MATCHES fuzzer) # see scripts/fuzz.sh
  add_executable(fuzzer fuzz/fixtures/libfuzzer.c fuzz/formats.c fuzz/models.c fuzz/sources.c)
  target_link_libraries(fuzzer PRIVATE tfcc_compiler tfcc_runtime -fsanitize=fuzzer)
  target_compile_definitions(fuzzer PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
endif()

# These need root and heavy installs, so they are no part of ctest: `.ci/run cluster` runs them.
file(GLOB cluster_sources CONFIGURE_DEPENDS cluster/*.c)
add_executable(test_cluster ${cluster_sources})
target_link_libraries(test_cluster PRIVATE test_support)
add_dependencies(test_cluster tfcc)

# R builds its package by itself. This gives that C the warnings and the linter of all the rest.
find_path(R_INCLUDE Rinternals.h PATHS /usr/share /usr/lib PATH_SUFFIXES R/include)
if(R_INCLUDE)
  tfcc_library(r_package ${PROJECT_SOURCE_DIR}/r/src)
  target_include_directories(r_package SYSTEM PRIVATE ${R_INCLUDE})
endif()
