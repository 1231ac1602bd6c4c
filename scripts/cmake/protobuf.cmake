# Generates the ONNX reader and writer from onnx.proto. Without the tools, tfcc is built without ONNX.
find_program(PROTOC_C NAMES protoc-c protoc) # from 1.5.1 protobuf-c is only a plugin of protoc
find_program(PROTOC_PLUGIN protoc-gen-c)
find_path(PROTOBUF_C_INCLUDE protobuf-c/protobuf-c.h)
find_library(PROTOBUF_C_LIBRARY NAMES libprotobuf-c.a protobuf-c)
file(GLOB python_folders ${PROJECT_SOURCE_DIR}/.deps/conda/lib/python3*/site-packages)
find_file(ONNX_PROTO onnx/onnx.proto HINTS ${python_folders})
if(NOT PROTOC_C OR NOT PROTOC_PLUGIN OR NOT PROTOBUF_C_INCLUDE OR NOT PROTOBUF_C_LIBRARY
   OR NOT ONNX_PROTO)
  message(WARNING "No protobuf-c or onnx.proto: this tfcc will not import or export ONNX files")
  return()
endif()

set(decoder ${CMAKE_BINARY_DIR}/include/protobuf)
get_filename_component(proto_folder ${ONNX_PROTO} DIRECTORY)
get_filename_component(plugin_folder ${PROTOC_PLUGIN} DIRECTORY)
file(MAKE_DIRECTORY ${decoder})
# A protoc-c that was unpacked without root does not know where its libraries are.
add_custom_command(OUTPUT ${decoder}/onnx.pb-c.c ${decoder}/onnx.pb-c.h DEPENDS ${ONNX_PROTO}
  COMMAND ${CMAKE_COMMAND} -E env "LD_LIBRARY_PATH=${CMAKE_BUILD_RPATH}:$ENV{LD_LIBRARY_PATH}"
          "PATH=${plugin_folder}:$ENV{PATH}"
          ${PROTOC_C} --c_out=${decoder} --proto_path=${proto_folder} ${ONNX_PROTO} VERBATIM)
target_sources(tfcc_compiler PRIVATE ${decoder}/onnx.pb-c.c)
set_source_files_properties(${decoder}/onnx.pb-c.c PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(tfcc_compiler SYSTEM PRIVATE ${decoder} ${PROTOBUF_C_INCLUDE})
target_link_libraries(tfcc_compiler PRIVATE ${PROTOBUF_C_LIBRARY})
set_source_files_properties(interop/onnx/graph/file.c interop/export/file.c
                            PROPERTIES COMPILE_DEFINITIONS TFCC_HAS_PROTOBUF)
