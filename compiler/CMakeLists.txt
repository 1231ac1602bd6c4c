tfcc_library(tfcc_compiler . EXCEPT "driver/main\\.c$")
target_link_libraries(tfcc_compiler PUBLIC tfcc_codegen tfcc_runtime) # `init` reads data

file(GLOB_RECURSE library_files CONFIGURE_DEPENDS library/*.model)
tfcc_embed(tfcc_compiler library_files ${library_files})
file(GLOB keras_defs CONFIGURE_DEPENDS interop/keras/defs/*.model)
tfcc_embed(tfcc_compiler keras_defs ${keras_defs} interop/shared.model)

# tfcc carries the small libraries that programs need, unless only shared ones were found.
foreach(library ${DEFLATE_ARCHIVE} ${JANSSON_ARCHIVE})
  if(library MATCHES "\\.a$")
    list(APPEND carried ${library})
  else()
    message(WARNING "No static archive beside ${library}: generated programs will need that file")
    string(APPEND UNCARRIED_LIBRARIES "\"${library}\", ")
  endif()
endforeach()

tfcc_on_demand(tfcc_compiler CURL curl/curl.h curl)
tfcc_on_demand(tfcc_compiler CRYPTO openssl/sha.h crypto)
include(${PROJECT_SOURCE_DIR}/scripts/cmake/protobuf.cmake)
tfcc_embed(tfcc_compiler onnx_defs interop/onnx/defs.model interop/shared.model)

add_executable(tfcc driver/main.c driver/binary_tools.cpp)
target_link_libraries(tfcc PRIVATE tfcc_compiler lld)
# Under a sanitizer, LLVM's inline functions would no longer agree with its library.
set_source_files_properties(driver/binary_tools.cpp PROPERTIES
                            COMPILE_OPTIONS "-fno-rtti;-fno-exceptions;-fno-sanitize=all")
set_target_properties(tfcc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
include(${PROJECT_SOURCE_DIR}/scripts/cmake/c_library.cmake)
tfcc_embed(tfcc runtime_archives tfcc_runtime tfcc_formats tfcc_support ${carried} ${libgcc})
include(${PROJECT_SOURCE_DIR}/scripts/cmake/cross.cmake)
tfcc_embed(tfcc cross_archives ${cross_archives})
tfcc_embed(tfcc mpi_sources PATHS runtime/numbers.h runtime/ranks/transport.h runtime/ranks/mpi.c)
file(GLOB templates CONFIGURE_DEPENDS driver/templates/*)
tfcc_embed(tfcc template_files ${templates})

configure_file(support/configuration.h.in ${CMAKE_BINARY_DIR}/include/compiler/support/configuration.h)
target_include_directories(tfcc_compiler PUBLIC ${CMAKE_BINARY_DIR}/include)
