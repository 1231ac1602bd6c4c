include(${PROJECT_SOURCE_DIR}/scripts/cmake/llvm.cmake)

tfcc_library(tfcc_codegen .)
target_link_libraries(tfcc_codegen PUBLIC tfcc_ir tfcc_formats llvm Threads::Threads ${CMAKE_DL_LIBS})

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS gpu/cuda/prelude.cuh)
file(READ gpu/cuda/prelude.cuh prelude HEX)
string(REGEX REPLACE "(..)" "0x\\1," prelude "${prelude}")
file(CONFIGURE OUTPUT cuda_prelude.c CONTENT "const char cuda_prelude[] = {${prelude} 0};\n")
target_sources(tfcc_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cuda_prelude.c)
