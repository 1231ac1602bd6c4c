tfcc_library(tfcc_compiler . EXCEPT "driver/main\\.c$")
target_link_libraries(tfcc_compiler PUBLIC tfcc_codegen tfcc_runtime) # `init` reads data

file(GLOB_RECURSE library_files CONFIGURE_DEPENDS library/*.model)
tfcc_embed(tfcc_compiler library_files ${library_files})

# tfcc carries the small libraries that programs need, unless only shared ones were found.
foreach(library ${DEFLATE_ARCHIVE} ${JANSSON_ARCHIVE})
  if(library MATCHES "\\.a$")
    list(APPEND carried ${library})
  else()
    message(WARNING "No static archive beside ${library}: generated programs will need that file")
    get_filename_component(folder ${library} DIRECTORY)
    string(APPEND LINK_WORDS "\"${library}\", \"-Wl,-rpath,${folder}\", ")
  endif()
endforeach()

tfcc_on_demand(tfcc_compiler CURL curl/curl.h curl)
tfcc_on_demand(tfcc_compiler CRYPTO openssl/sha.h crypto)
include(${PROJECT_SOURCE_DIR}/scripts/cmake/protobuf.cmake)
tfcc_embed(tfcc_compiler onnx_defs interop/onnx/defs.model)

configure_file(support/configuration.h.in ${CMAKE_BINARY_DIR}/include/compiler/support/configuration.h)
target_include_directories(tfcc_compiler PUBLIC ${CMAKE_BINARY_DIR}/include)

add_executable(tfcc driver/main.c)
target_link_libraries(tfcc PRIVATE tfcc_compiler)
set_target_properties(tfcc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR})
tfcc_embed(tfcc runtime_archives tfcc_runtime tfcc_formats tfcc_support ${carried})
include(${PROJECT_SOURCE_DIR}/scripts/cmake/cross.cmake)
tfcc_embed(tfcc cross_archives ${cross_archives})
tfcc_embed(tfcc runtime_sources
           PATHS runtime/program.h runtime/numbers.h runtime/library/library.h
                 runtime/ranks/transport.h runtime/ranks/mpi.c)
file(GLOB templates CONFIGURE_DEPENDS driver/templates/*)
tfcc_embed(tfcc template_files ${templates})
